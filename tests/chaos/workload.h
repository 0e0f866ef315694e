// One application's seeded shuffles. It checks every byte, and every excuse for a missing one.
#pragma once

#include <atomic>
#include <mutex>
#include <random>
#include <set>

#include "common/base/ids.h"
#include "croupier/croupier.hpp"

namespace croupier::test {

// The workers whose directories the faults have emptied. Nothing else excuses a loss. Thread-safe.
class Wiped {
 public:
  void Add(WorkerId worker) {
    const std::lock_guard lock(mutex_);
    workers_.insert(worker);
  }
  std::set<WorkerId> Get() const {
    const std::lock_guard lock(mutex_);
    return workers_;
  }

 private:
  mutable std::mutex mutex_;
  std::set<WorkerId> workers_;
};

class Workload {
 public:
  struct Totals {
    std::atomic<std::uint64_t> shuffles = 0;
    std::atomic<std::uint64_t> bytes = 0;
    std::atomic<std::uint64_t> losses = 0;
  };

  Workload(std::uint64_t seed, std::vector<std::string> masters, const Wiped& wiped, Totals& totals);

  // Writes a shuffle, then reads and deletes the one before it. Throws at the first thing that is wrong.
  void Step();
  void Finish();

 private:
  struct Batch {
    Partition partition;
    std::string_view bytes;
  };
  struct Job {
    std::uint64_t id;
    Shuffle shuffle;
    std::vector<std::vector<Batch>> chosen;  // By map.
  };

  std::vector<Batch> Invent(std::uint64_t seed, std::uint32_t partitions) const;
  void RunMap(Job& job, MapIndex map, std::uint64_t seed) const;
  void Check(Job& job);
  void Read(const Job& job, Range partitions, Range maps) const;
  void CheckExcuse(const Job& job, const Error& loss) const;

  std::mt19937_64 random_;
  const std::string application_;
  const std::vector<std::string> masters_;
  const Wiped& wiped_;
  Totals& totals_;
  std::string pool_;
  Client client_;
  std::uint64_t next_id_ = 0;
  std::optional<Job> previous_;
};

}  // namespace croupier::test
