croupier_proto(croupier_master_records records.proto DEPS croupier_master_proto)

croupier_library(croupier_master_state
  SOURCES applications.cc placement_policy.cc quotas.cc record_key.cc served_calls.cc shuffle.cc state_machine.cc
          state_machine_restore.cc workers.cc
  DEPS croupier_master_records croupier_model croupier_units)

croupier_proto(croupier_etcd_proto etcd/etcd.proto DEPS croupier_base)
croupier_proto(croupier_etcd_grpc etcd/etcd.proto GRPC DEPS croupier_etcd_proto)
croupier_library(croupier_master_store
  SOURCES etcd/client.cc etcd/election.cc etcd/store.cc rocks_store.cc
  DEPS croupier_etcd_grpc croupier_master_records croupier_rocks croupier_rpc)

croupier_embed(page_source croupier::master::StatusPage ${CMAKE_CURRENT_SOURCE_DIR}/status_page.html)
croupier_library(croupier_master_server
  SOURCES durable_state.cc master.cc monitor.cc move_store.cc options.cc service.cc ${page_source}
  DEPS croupier_daemon croupier_master_state croupier_master_store croupier_rpc croupier_status)

croupier_executable(croupier-master SOURCES main.cc DEPS croupier_master_server)
if(NOT CROUPIER_SANITIZER)
  target_link_libraries(croupier-master PRIVATE -Wl,--push-state,--no-as-needed PkgConfig::tcmalloc_minimal -Wl,--pop-state)
endif()
install(TARGETS croupier-master DESTINATION ${CMAKE_INSTALL_BINDIR})
