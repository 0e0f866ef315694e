croupier_test(cluster_test
  SOURCES api_test.cc bounds_test.cc cli_test.cc disks_test.cc exactness_test.cc fixture.cc loss_test.cc ports_test.cc
          profile_test.cc programs_test.cc recovery_test.cc replicas_test.cc
  DEPS croupier_commands croupier_test_support)
target_compile_definitions(cluster_test PRIVATE
  CROUPIER_SANITIZER="${CROUPIER_SANITIZER}"
  CROUPIER_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  CROUPIER_BINARY_DIR="${PROJECT_BINARY_DIR}")
add_dependencies(cluster_test croupier_cli croupier-master croupier-worker burner word_count)
