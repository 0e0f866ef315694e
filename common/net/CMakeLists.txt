croupier_library(croupier_net SOURCES address.cc listener.cc socket.cc DEPS croupier_base OpenSSL::SSL)
