croupier_library(croupier_rpc SOURCES grpc_status.cc master_client.cc server.cc
                 DEPS croupier_base croupier_master_grpc spdlog::spdlog)
