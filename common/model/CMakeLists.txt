croupier_library(croupier_model SOURCES ledger.cc placement.cc receipt.cc DEPS croupier_base croupier_master_proto)
