croupier_library(croupier_client SOURCES api.cc DEPS croupier_base)
target_include_directories(croupier_client PUBLIC include)

add_library(croupier SHARED api.cc)
croupier_configure(croupier)
target_link_libraries(croupier PRIVATE croupier_base)
target_include_directories(croupier PUBLIC include)
add_library(croupier::croupier ALIAS croupier)

add_subdirectory(cli)
add_subdirectory(examples)
