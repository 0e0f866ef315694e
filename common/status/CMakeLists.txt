croupier_library(croupier_status SOURCES json.cc DEPS croupier_master_proto nlohmann_json::nlohmann_json)
