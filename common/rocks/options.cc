#include "common/rocks/options.h"

#include <rocksdb/env.h>
#include <rocksdb/listener.h>

#include <array>
#include <cstdio>

#include "common/base/bytes.h"
#include "common/daemon/log.h"

namespace croupier {
namespace {

// Stands in for RocksDB's LOG file. Once a write to that has failed, as on a full disk, the next line trips an
// assertion, and Debian builds RocksDB with assertions.
class DaemonLogger final : public rocksdb::Logger {
 public:
  DaemonLogger() : Logger(rocksdb::WARN_LEVEL) {}

  using Logger::Logv;
  void Logv(const char* format, va_list arguments) override {
    std::array<char, kKiB> line{};
    if (std::vsnprintf(line.data(), line.size(), format, arguments) > 0) LogDebug("RocksDB: {}", line.data());
  }
};

// RocksDB's own recovery from a full disk can trip the same assertion. Whoever owns the database reopens it instead.
class NoRecovery final : public rocksdb::EventListener {
 public:
  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason, rocksdb::Status, bool* automatic) override {
    *automatic = false;
  }
};

}  // namespace

rocksdb::Options LeanRocksOptions() {
  rocksdb::Options options;
  options.write_buffer_size = 2 * kMiB;
  options.max_bytes_for_level_base = 16 * kMiB;
  options.target_file_size_base = 8 * kMiB;
  options.max_manifest_file_size = 4 * kMiB;
  options.writable_file_max_buffer_size = 256 * kKiB;
  options.compression = rocksdb::kLZ4Compression;
  options.allow_fallocate = false;
  options.max_open_files = 64;
  options.max_file_opening_threads = 1;
  options.info_log = std::make_shared<DaemonLogger>();
  options.listeners.push_back(std::make_shared<NoRecovery>());
  options.max_bgerror_resume_count = 0;
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  // The default would silently drop all that follows a damaged record of the log. Only a cut-off end is normal.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  return options;
}

}  // namespace croupier
