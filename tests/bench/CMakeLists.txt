croupier_executable(relay SOURCES relay.cc DEPS croupier_net)
set_target_properties(relay PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_custom_target(benchmarks DEPENDS relay croupier_cli croupier-master croupier-worker)

if(NOT CROUPIER_SANITIZER)
  add_test(NAME Bench.RunsAtASmallScale
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run --no-build --rounds 1 --scale 0.02 relay)
endif()
