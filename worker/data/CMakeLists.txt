croupier_library(croupier_data_server
  SOURCES channel.cc channels.cc connection.cc server.cc service.cc traffic.cc
  DEPS croupier_daemon croupier_data_proto croupier_net croupier_sizing croupier_storage)
