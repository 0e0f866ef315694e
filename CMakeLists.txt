cmake_minimum_required(VERSION 3.25)
project(croupier VERSION 0.1.0 DESCRIPTION "A remote shuffle service" LANGUAGES C CXX)

option(CROUPIER_TESTS "Build the tests and benchmarks" ON)
set(CROUPIER_SANITIZER "" CACHE STRING "address (with undefined), thread, or empty")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(common)
add_subdirectory(profiler)
add_subdirectory(master)
add_subdirectory(worker)
add_subdirectory(client)

if(CROUPIER_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
