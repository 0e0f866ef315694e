# A project of its own, which the tests copy out of the checkout and build against the installed library.
cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES C)

find_package(croupier REQUIRED)
add_executable(consumer consumer.c)
target_link_libraries(consumer PRIVATE croupier::croupier)
