// How the daemons set RocksDB up: for a few MiB of memory, and to outlive a full disk.
#pragma once

#include <rocksdb/options.h>

namespace croupier {

rocksdb::Options LeanRocksOptions();

}  // namespace croupier
