#include "worker/data/traffic.h"

#include <algorithm>

namespace croupier::worker {
namespace {

constexpr std::size_t kApplicationsShown = 50;

}  // namespace

void Traffic::CountPush(const std::string& application, std::uint64_t bytes) {
  pushed_bytes += bytes;
  const std::lock_guard lock(mutex_);
  UseOf(application).pushed += bytes;
}

void Traffic::CountFetch(const std::string& application, std::uint64_t bytes) {
  fetched_bytes += bytes;
  const std::lock_guard lock(mutex_);
  UseOf(application).fetched += bytes;
}

Traffic::Use& Traffic::UseOf(const std::string& application) {
  Use& use = applications_[application];
  use.last_turn = ++turn_;
  if (applications_.size() > kApplicationsShown) {
    applications_.erase(
        std::ranges::min_element(applications_, {}, [](const auto& entry) { return entry.second.last_turn; }));
  }
  return use;
}

void Traffic::AddTo(prometheus::Registry& registry) const {
  const auto add = [&](const std::string& name, const char* help, std::uint64_t value, const Labels& labels = {}) {
    AddCounter(registry, "croupier_worker_" + name + "_total", help, static_cast<double>(value), labels);
  };
  add("pushed_bytes", "Bytes of frames accepted.", pushed_bytes);
  add("fetched_bytes", "Bytes of blocks served.", fetched_bytes);
  add("refusals", "Requests answered with an error.", refusals);
  add("stalled_connections", "Connections closed for stalling.", stalled_connections);
  add("checksum_failures", "Frames and tallies that arrived damaged.", checksum_failures);
  add("damaged_reads", "Fetches that met a missing, cut or damaged file.", damaged_reads);
  AddCounter(registry, "croupier_worker_back_pressure_seconds_total",
             "Time that connections waited for room in the arena.", static_cast<double>(back_pressure) / 1e9);
  for (const auto& [kind, latencies] :
       {std::pair{"push", &pushes}, {"confirm", &confirms}, {"tally", &tallies}, {"fetch", &fetches}}) {
    latencies->AddTo(registry, "croupier_worker_request_seconds", "Time from a request's head to its reply's end.",
                     {{"kind", kind}});
  }
  const std::lock_guard lock(mutex_);
  for (const auto& [name, use] : applications_) {
    add("application_pushed_bytes", "Bytes accepted from the most recently active applications.", use.pushed,
        {{"application", name}});
    add("application_fetched_bytes", "Bytes served to the most recently active applications.", use.fetched,
        {{"application", name}});
  }
}

}  // namespace croupier::worker
