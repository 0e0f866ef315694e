#include "profiler/profile.h"

#include <algorithm>

#include "common/base/text.h"

namespace croupier::profiler {

std::string_view NameOf(Metric metric) {
  return std::array{"cpu", "wall", "heap", "lock"}[static_cast<std::size_t>(metric)];
}

Profile::Name Profile::Intern(std::string_view text) {
  const auto [entry, added] = ids_.try_emplace(Escaped(text), names_.size());
  if (added) names_.push_back(entry->first);
  return entry->second;
}

std::int64_t Profile::Total(Metric metric) const {
  std::int64_t total = 0;
  for (const auto& [stack, values] : stacks_) total += values[metric];
  return total;
}

void Profile::Merge(const Profile& other) {
  std::vector<Name> ours(other.names());
  for (Name id = 0; id < ours.size(); ++id) ours[id] = Intern(other.name(id));
  for (const auto& [theirs, values] : other.stacks_) {
    Stack stack{ours[theirs.process], ours[theirs.application], ours[theirs.thread], theirs.frames};
    for (Name& frame : stack.frames) frame = ours[frame];
    Values& sums = stacks_[stack];
    for (const Metric metric : kMetrics) sums[metric] += values[metric];
  }
  const auto end = std::max(start + duration, other.start + other.duration);
  start = metrics.empty() ? other.start : std::min(start, other.start);
  duration = end - start;
  period = period == Duration::zero() ? other.period : period;
  for (const Metric metric : other.metrics) {
    if (std::ranges::count(metrics, metric) == 0) metrics.push_back(metric);
  }
  for (const std::string& note : other.notes) {
    if (std::ranges::count(notes, note) == 0) notes.push_back(note);
  }
}

void Profile::ForgetHeap() {
  for (auto& [stack, values] : stacks_) values[Metric::kHeap] = 0;
  std::erase_if(stacks_, [](const auto& entry) { return entry.second == Values{}; });
  std::erase_if(notes, [](const std::string& note) { return note.starts_with("heap: "); });
}

}  // namespace croupier::profiler
