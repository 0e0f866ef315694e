croupier_test(master_test
  SOURCES contract_test.cc model_test.cc placement_test.cc service_test.cc simulation_test.cc state_machine_test.cc store_test.cc
  DEPS croupier_master_server croupier_test_support)
