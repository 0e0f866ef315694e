// Waiting for something that another process or thread brings about.
#pragma once

#include <chrono>
#include <functional>
#include <thread>

#include "common/base/clock.h"

namespace croupier::test {

// Far longer than anything should take, even under a sanitizer on a busy machine. Only a failing test waits it out.
inline constexpr Duration kPatience = std::chrono::minutes(2);

// Whether `condition` became true in time.
[[nodiscard]] inline bool WaitUntil(const std::function<bool()>& condition, Duration limit = kPatience) {
  const TimePoint deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

}  // namespace croupier::test
