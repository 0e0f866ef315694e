#include "profiler/report.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <set>

#include "common/config/units.h"
#include "profiler/embedded.h"

namespace croupier::profiler {
namespace {

std::vector<Share> Sorted(const Profile& profile, std::vector<Share> shares) {
  for (Profile::Name id = 0; id < shares.size(); ++id) shares[id].name = profile.name(id);
  std::erase_if(shares, [](const Share& share) { return share.total == 0; });
  std::ranges::stable_sort(shares, std::greater(),
                           [](const Share& share) { return std::pair(share.own, share.total); });
  return shares;
}

// Outermost first.
std::vector<std::string> Path(const Profile& profile, const Profile::Stack& stack) {
  std::vector<std::string> path;
  if (stack.application != 0) path.push_back("[application " + profile.name(stack.application) + "]");
  if (stack.thread != 0) path.push_back("[" + profile.name(stack.thread) + "]");
  for (auto frame = stack.frames.rbegin(); frame != stack.frames.rend(); ++frame) path.push_back(profile.name(*frame));
  return path;
}

// Within a script element, so it must not hold "<". Names have no control characters.
std::string JsonText(std::string_view text) {
  std::string json = "\"";
  for (const char byte : text) {
    json += byte == '"' || byte == '\\' || byte == '<' ? fmt::format("\\u{:04x}", int{byte}) : std::string(1, byte);
  }
  return json + '"';
}

template <typename Items, typename Format>
std::string JsonList(const Items& items, const Format& format) {
  std::string json;
  for (const auto& item : items) json += (json.empty() ? "" : ",") + format(item);
  return "[" + json + "]";
}

}  // namespace

std::string DescribeValue(Metric metric, std::int64_t value) {
  if (value < 0) return "-" + DescribeValue(metric, -value);
  if (metric == Metric::kHeap) return DescribeBytes({static_cast<std::uint64_t>(value)});
  const double seconds = static_cast<double>(value) / 1e9;
  return seconds >= 1 ? fmt::format("{:.2f} s", seconds) : fmt::format("{:.1f} ms", seconds * 1000);
}

std::vector<Share> ByFunction(const Profile& profile, Metric metric) {
  std::vector<Share> shares(profile.names());
  for (const auto& [stack, values] : profile.stacks()) {
    if (stack.frames.empty()) continue;
    shares[stack.frames.front()].own += values[metric];
    for (const Profile::Name frame : std::set(stack.frames.begin(), stack.frames.end()))
      shares[frame].total += values[metric];
  }
  return Sorted(profile, std::move(shares));
}

std::vector<Share> ByApplication(const Profile& profile, Metric metric) {
  std::vector<Share> shares(profile.names());
  for (const auto& [stack, values] : profile.stacks()) {
    if (stack.application != 0) shares[stack.application].own = shares[stack.application].total += values[metric];
  }
  return Sorted(profile, std::move(shares));
}

std::string FormatCollapsed(const Profile& profile, Metric metric) {
  std::map<std::string, std::int64_t> lines;
  for (const auto& [stack, values] : profile.stacks()) {
    if (values[metric] == 0) continue;
    std::string line;
    for (std::string& step : Path(profile, stack)) {
      std::ranges::replace(step, ';', ':');
      line += (line.empty() ? "" : ";") + step;
    }
    lines[line] += values[metric];
  }
  const bool timed = metric == Metric::kCpu || metric == Metric::kWall;
  const std::int64_t unit = timed ? std::max<std::int64_t>(profile.period.count(), 1) : 1;
  std::string text;
  for (const auto& [line, value] : lines) text += fmt::format("{} {}\n", line, (value + unit - 1) / unit);
  return text;
}

std::string FormatFlameGraph(const Profile& profile, const Profile* before) {
  Profile names;
  const auto stacks_of = [&](const Profile& source) {
    return JsonList(source.stacks(), [&](const auto& entry) {
      const auto value = [&](Metric metric) { return std::to_string(entry.second[metric]); };
      const auto id = [&](const std::string& step) { return std::to_string(names.Intern(step)); };
      return fmt::format("[{},{}]", JsonList(profile.metrics, value), JsonList(Path(source, entry.first), id));
    });
  };
  const std::string stacks = stacks_of(profile);
  const std::string earlier = before == nullptr ? "null" : stacks_of(*before);
  std::vector<std::string_view> texts(names.names());
  for (Profile::Name id = 0; id < texts.size(); ++id) texts[id] = names.name(id);
  const std::string when = fmt::format("{:%F %T} UTC, {:.1f} s", fmt::gmtime(profile.start),
                                       static_cast<double>(profile.duration.count()) / 1e9);
  const std::string data =
      fmt::format(R"({{"when":{},"notes":{},"metrics":{},"names":{},"stacks":{},"before":{}}})", JsonText(when),
                  JsonList(profile.notes, JsonText),
                  JsonList(profile.metrics, [](Metric metric) { return JsonText(NameOf(metric)); }),
                  JsonList(texts, JsonText), stacks, earlier);

  constexpr std::string_view kPlace = "PROFILE_DATA";
  std::string page(FlameGraphPage());
  return page.replace(page.find(kPlace), kPlace.size(), data);
}

}  // namespace croupier::profiler
