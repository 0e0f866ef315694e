// What a job needs of a cluster, by the rules that the worker and the client follow.
#pragma once

#include "common/base/bytes.h"

namespace croupier {

struct Job {
  Bytes shuffle;  // As stored, so after compression.
  std::uint32_t partitions = 0;
  std::uint32_t replicas = 1;
  std::uint32_t maps = 0;     // 0: one for each 256 MiB.
  std::uint32_t workers = 0;  // 0: as few as will do.
  Bytes disk_size{1024 * kGiB};
  bool hard_disks = false;
};

struct Plan {
  static constexpr Bytes kIdleWorker{40 * kMiB};

  static Plan For(const Job& job);

  std::uint32_t maps = 0;
  Bytes block;
  Bytes stored;  // On all workers together.
  std::uint32_t workers = 0;
  Bytes disk;  // This and the next five are for each worker, which has one data directory.
  Bytes wanted_extent;
  Bytes extent;
  Bytes arena;
  Bytes worker_memory;
  Bytes worker_resident;
  Bytes staging;  // This and the next are for each task that is writing.
  Bytes writer;
};

}  // namespace croupier
