// What the master shows on its HTTP port: metrics, and the status page with its recent throughput. Thread-safe.
#pragma once

#include <deque>
#include <mutex>

#include "common/daemon/http_server.h"
#include "common/daemon/lifecycle.h"
#include "master/durable_state.h"

namespace croupier::master {

class Monitor {
 public:
  explicit Monitor(DurableState& state) : state_(state) {}

  // They refer to this object. Readiness is left to the caller.
  HttpRoutes Routes();
  // Call it several times a second.
  void Tick();
  std::string Summary() const;  // One line.
  Latencies& calls() { return calls_; }

 private:
  struct Reading {
    TimePoint at;
    std::uint64_t pushed;
    std::uint64_t fetched;
  };

  void FillMetrics(prometheus::Registry& registry) const;
  Result<HttpPage> StatusJson();

  DurableState& state_;
  Latencies calls_;
  std::mutex mutex_;
  std::deque<Reading> history_;
};

}  // namespace croupier::master
