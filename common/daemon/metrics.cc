#include "common/daemon/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>

namespace croupier {

void AddGauge(prometheus::Registry& registry, const std::string& name, const std::string& help, double value,
              const Labels& labels) {
  prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels).Set(value);
}

void AddCounter(prometheus::Registry& registry, const std::string& name, const std::string& help, double value,
                const Labels& labels) {
  prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add(labels).Increment(value);
}

void Latencies::Observe(Duration time) {
  ++counts_[std::ranges::lower_bound(kBounds, std::chrono::duration<double>(time).count()) - kBounds.begin()];
  sum_ += time.count();
}

void Latencies::AddTo(prometheus::Registry& registry, const std::string& name, const std::string& help,
                      const Labels& labels) const {
  prometheus::BuildHistogram()
      .Name(name)
      .Help(help)
      .Register(registry)
      .Add(labels, std::vector(kBounds.begin(), kBounds.end()))
      .ObserveMultiple({counts_.begin(), counts_.end()}, static_cast<double>(sum_) / 1e9);
}

void AddProcessMetrics(prometheus::Registry& registry) {
  AddCounter(registry, "process_cpu_seconds_total", "User and system time.",
             static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  AddGauge(registry, "process_resident_memory_bytes", "Resident memory.", pages * static_cast<double>(::getpagesize()));
}

}  // namespace croupier
