// How the profile commands hand a profile over: a file in the format of its ending, and the hottest functions.
#pragma once

#include <optional>

#include "client/cli/workers.h"
#include "profiler/profile.h"

namespace croupier::cli {

struct ProfileReport {
  std::string output;
  std::optional<profiler::Metric> metric;
  bool json = false;

  // A command's own options, and then those that set this object. A file that could not be written is refused early.
  std::vector<Option> After(std::vector<Option> options);

  // The metrics to show.
  Result<std::vector<profiler::Metric>> Metrics(const profiler::Profile& profile) const;
  // Does nothing without an `output`. Only a flame graph can show `before`.
  Status Save(const profiler::Profile& profile, const profiler::Profile* before = nullptr) const;
  Result<std::string> Summary(const profiler::Profile& profile) const;
  // Saves, and prints the summary.
  Status Deliver(const profiler::Profile& profile) const;
};

// The --options of a start, checked.
Option ProfilerOptions(std::string& target, const std::string& by_default);

// Fetches the files that `choose` names on each worker, and merges them. Then delivers what it got, even after
// failures.
Status Gather(const std::vector<Worker>& workers, const std::function<Result<v1::ProfileList>(const Worker&)>& choose,
              const ProfileReport& report);

}  // namespace croupier::cli
