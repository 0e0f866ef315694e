croupier_library(croupier_rpc SOURCES channel.cc grpc_status.cc master_client.cc server.cc
                 DEPS croupier_log croupier_master_grpc croupier_net croupier_security)
