croupier_library(croupier_fs SOURCES file_system.cc intercept.cc posix_file_system.cc DEPS croupier_base)
