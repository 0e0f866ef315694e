// Profiles as people read them.
#pragma once

#include <string>
#include <vector>

#include "profiler/profile.h"

namespace croupier::profiler {

// "1.25 s", "3.2 ms" or "4.0 MiB".
std::string DescribeValue(Metric metric, std::int64_t value);

struct Share {
  std::string name;
  std::int64_t own = 0;    // Spent in the function itself.
  std::int64_t total = 0;  // With all that it called.
};
// Both have the largest `own` first, and leave out what took nothing.
std::vector<Share> ByFunction(const Profile& profile, Metric metric);
std::vector<Share> ByApplication(const Profile& profile, Metric metric);

// A line for each stack: "[application];[thread];outer;inner COUNT". It counts periods of the timer, bytes of the heap,
// or nanoseconds of lock waits.
std::string FormatCollapsed(const Profile& profile, Metric metric);

// One page that needs no network. With `before`, its colours show what grew since then.
std::string FormatFlameGraph(const Profile& profile, const Profile* before = nullptr);

}  // namespace croupier::profiler
