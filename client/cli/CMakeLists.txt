# The library is linked statically: `status` needs the master's messages too, and protobuf allows one copy of them.
croupier_library(croupier_commands
  SOURCES bench.cc bench_data.cc command_line.cc connection.cc create.cc delete.cc lines.cc local.cc local_daemon.cc
          options.cc output.cc progress.cc read.cc status.cc stop_signals.cc write.cc
  DEPS croupier_client croupier_net croupier_rpc croupier_units croupier_wire CLI11::CLI11 nlohmann_json::nlohmann_json)

croupier_executable(croupier_cli SOURCES main.cc DEPS croupier_commands)
set_target_properties(croupier_cli PROPERTIES OUTPUT_NAME croupier)
install(TARGETS croupier_cli)
