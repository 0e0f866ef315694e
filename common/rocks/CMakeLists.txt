croupier_library(croupier_rocks SOURCES options.cc DEPS croupier_daemon ${ROCKSDB_LIBRARY})
