// What the data port has done since the worker's start. Thread-safe.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include "common/daemon/metrics.h"

namespace croupier::worker {

class Traffic {
 public:
  void CountPush(const std::string& application, std::uint64_t bytes);
  void CountFetch(const std::string& application, std::uint64_t bytes);
  void AddTo(prometheus::Registry& registry) const;

  std::atomic<std::uint64_t> pushed_bytes = 0;
  std::atomic<std::uint64_t> fetched_bytes = 0;
  std::atomic<std::uint64_t> refusals = 0;
  std::atomic<std::uint64_t> stalled_connections = 0;
  std::atomic<std::uint64_t> checksum_failures = 0;
  std::atomic<std::uint64_t> damaged_reads = 0;
  std::atomic<Duration::rep> back_pressure = 0;
  Latencies pushes;
  Latencies confirms;
  Latencies tallies;
  Latencies fetches;

 private:
  struct Use {
    std::uint64_t pushed = 0;
    std::uint64_t fetched = 0;
    std::uint64_t last_turn = 0;
  };

  Use& UseOf(const std::string& application);

  mutable std::mutex mutex_;
  std::map<std::string, Use> applications_;  // Only the most recently active.
  std::uint64_t turn_ = 0;
};

}  // namespace croupier::worker
