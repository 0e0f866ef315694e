// Counts only the time in which the master could have heard from others. When its process or machine is frozen and
// then continues, no worker or lease has run out meanwhile.
//
// Something must read it more often than every kLongestStep. Thread-safe.
#pragma once

#include <algorithm>
#include <mutex>
#include <utility>

#include "common/base/clock.h"

namespace croupier::master {

class AwakeClock final : public Clock {
 public:
  static constexpr Duration kLongestStep = std::chrono::milliseconds(400);

  explicit AwakeClock(const Clock& base) : base_(base), last_reading_(base.Now()) {}

  TimePoint Now() const override {
    const std::lock_guard lock(mutex_);
    const TimePoint before = std::exchange(last_reading_, base_.Now());
    return now_ += std::min(last_reading_ - before, kLongestStep);
  }

 private:
  const Clock& base_;
  mutable std::mutex mutex_;
  mutable TimePoint last_reading_;
  mutable TimePoint now_;
};

}  // namespace croupier::master
