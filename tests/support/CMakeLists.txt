# Processes, clusters and faults for tests and benchmarks. It does not use GoogleTest.
croupier_library(croupier_test_support
  SOURCES cluster.cc files.cc process.cc proxy.cc
  DEPS croupier_base nlohmann_json::nlohmann_json)
target_compile_definitions(croupier_test_support PRIVATE CROUPIER_PROGRAM_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
target_compile_options(croupier_test_support PRIVATE -O0)
