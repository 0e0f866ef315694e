# It sees only what an outside program would: the public headers and the shared library.
add_executable(word_count word_count.cc)
target_compile_options(word_count PRIVATE ${CROUPIER_WARNINGS})
target_link_libraries(word_count PRIVATE croupier::croupier)
