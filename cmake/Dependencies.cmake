# The libraries that Croupier builds on.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Boost 1.81 CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(Protobuf REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

pkg_check_modules(absl REQUIRED IMPORTED_TARGET absl_synchronization)
pkg_check_modules(dw REQUIRED IMPORTED_TARGET libdw)
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(tcmalloc REQUIRED IMPORTED_TARGET libtcmalloc)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
# RocksDB's own .pc file would add -std=c++17 and -fno-rtti.
find_library(ROCKSDB_LIBRARY rocksdb REQUIRED)
