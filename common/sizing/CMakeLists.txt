croupier_library(croupier_sizing SOURCES machine.cc worker_memory.cc DEPS croupier_units)
