croupier_test(profiler_test SOURCES formats_test.cc profiler_test.cc DEPS croupier_profiler croupier_test_support)

# Something to profile from outside. Like most programs, it has neither a sanitizer nor frame pointers.
add_executable(burner burner.cc)
target_compile_options(burner PRIVATE -fno-sanitize=all -fomit-frame-pointer ${CROUPIER_WARNINGS})
target_link_options(burner PRIVATE -fno-sanitize=all)
set_target_properties(burner PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

if(NOT CROUPIER_SANITIZER)
  add_test(NAME Browser.FlameGraph COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/flame_graph_test.py ${PROJECT_BINARY_DIR})
endif()
