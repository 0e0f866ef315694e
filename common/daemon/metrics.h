// What daemons put into the registry that each request for /metrics makes afresh.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <string>

#include "common/base/clock.h"

namespace prometheus {
class Registry;
}

namespace croupier {

using Labels = std::map<std::string, std::string>;

// Each adds one series. A counter's name ends in _total.
void AddGauge(prometheus::Registry& registry, const std::string& name, const std::string& help, double value,
              const Labels& labels = {});
void AddCounter(prometheus::Registry& registry, const std::string& name, const std::string& help, double value,
                const Labels& labels = {});

// A histogram of seconds. Thread-safe.
class Latencies {
 public:
  void Observe(Duration time);
  void AddTo(prometheus::Registry& registry, const std::string& name, const std::string& help,
             const Labels& labels = {}) const;

 private:
  static constexpr std::array kBounds = {0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 30.0};

  std::array<std::atomic<std::uint64_t>, kBounds.size() + 1> counts_{};
  std::atomic<Duration::rep> sum_ = 0;
};

// The standard series of a process: its CPU time and resident memory.
void AddProcessMetrics(prometheus::Registry& registry);

}  // namespace croupier
