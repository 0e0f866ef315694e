add_subdirectory(storage)
add_subdirectory(data)

croupier_executable(croupier-worker
  SOURCES admin_service.cc heartbeat.cc main.cc options.cc worker.cc
  DEPS croupier_admin_grpc croupier_daemon croupier_data_server croupier_rpc)
# The sanitizers bring their own allocators.
if(NOT CROUPIER_SANITIZER)
  target_link_libraries(croupier-worker PRIVATE PkgConfig::tcmalloc)
endif()
install(TARGETS croupier-worker)
