croupier_library(croupier_security
  SOURCES credentials.cc gate.cc keyring.cc tls.cc watched.cc
  DEPS croupier_fs croupier_units OpenSSL::SSL)
