croupier_library(croupier_base SOURCES ids.cc status.cc text.cc DEPS Boost::headers fmt::fmt Threads::Threads)
target_compile_definitions(croupier_base PUBLIC CROUPIER_VERSION="${PROJECT_VERSION}")
