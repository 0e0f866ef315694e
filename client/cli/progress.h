// A line on standard error that follows a transfer. It appears after a second, only on a terminal, and is wiped at the
// end. Thread-safe.
#pragma once

#include <atomic>
#include <cstdint>
#include <stop_token>
#include <string>
#include <thread>

#include "common/base/bytes.h"
#include "common/base/clock.h"

namespace croupier::cli {

class Progress {
 public:
  // `total` is zero if it is not known. Not `wanted` when the data itself is on the terminal.
  Progress(std::string label, Bytes total, bool wanted = true);

  void Add(std::uint64_t bytes) { done_.fetch_add(bytes, std::memory_order_relaxed); }
  Bytes done() const { return {done_.load(std::memory_order_relaxed)}; }
  double seconds() const;

 private:
  void Show(const std::stop_token& stop) const;

  const std::string label_;
  const Bytes total_;
  const TimePoint start_ = std::chrono::steady_clock::now();
  std::atomic<std::uint64_t> done_ = 0;
  std::jthread painter_;
};

// "312.5 MiB/s".
std::string DescribeRate(Bytes size, double seconds);

}  // namespace croupier::cli
