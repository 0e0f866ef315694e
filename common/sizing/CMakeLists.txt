croupier_library(croupier_sizing SOURCES machine.cc plan.cc worker_memory.cc DEPS croupier_units)
