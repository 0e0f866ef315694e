croupier_library(croupier_net SOURCES address.cc listener.cc DEPS croupier_base)
