#include "common/sizing/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace croupier {
namespace {

using Path = std::filesystem::path;

bool Lists(const std::string& list, const std::string& word) {
  return ("," + list + ",").find("," + word + ",") != std::string::npos;
}

// This process's group, from lines such as "4:cpu,cpuacct:/job". The controller of cgroup v2 is "".
std::optional<Path> GroupOf(const Path& root, const std::string& controller) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, path);) {
    if (Lists(controllers, controller)) return path;
  }
  return std::nullopt;
}

// The directories of that group and of its ancestors, as far up as they are mounted.
std::vector<Path> DirectoriesOf(const Path& root, const std::string& controller) {
  const std::optional<Path> group = GroupOf(root, controller);
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; group && std::getline(file, line);) {
    std::string word;
    std::string mounted;
    std::string mount_point;
    std::string type;
    std::string options;
    std::istringstream fields(line);
    fields >> word >> word >> word >> mounted >> mount_point;
    while (fields >> word && word != "-") {
    }
    fields >> type >> word >> options;
    if (controller.empty() ? type != "cgroup2" : type != "cgroup" || !Lists(options, controller)) continue;
    std::vector<Path> directories{root / Path(mount_point).relative_path()};
    for (const Path& part : group->lexically_relative(mounted)) {
      if (part == "..") break;
      directories.push_back(directories.back() / part);
    }
    return directories;
  }
  return {};
}

// The numbers that a file starts with. "max" and -1, which mean no limit, give none.
std::vector<std::uint64_t> NumbersIn(const Path& path) {
  std::vector<std::uint64_t> numbers;
  std::ifstream file(path);
  for (std::int64_t number = 0; file >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

}  // namespace

Machine ExamineMachine(const Path& root) {
  const auto memory = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  cpu_set_t allowed;
  const bool known = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  std::uint64_t cores = known ? CPU_COUNT(&allowed) : ::sysconf(_SC_NPROCESSORS_ONLN);

  std::uint64_t limit = memory;
  const auto limit_memory = [&](const Path& path) {
    for (const std::uint64_t bytes : NumbersIn(path)) limit = std::min(limit, bytes);
  };
  const auto limit_cores = [&](const std::vector<std::uint64_t>& quota, const std::vector<std::uint64_t>& period) {
    if (!quota.empty() && !period.empty()) cores = std::min(cores, (quota.front() - 1) / period.back() + 1);
  };
  for (const Path& group : DirectoriesOf(root, "")) {
    limit_memory(group / "memory.max");
    limit_memory(group / "memory.high");
    const std::vector<std::uint64_t> quota_and_period = NumbersIn(group / "cpu.max");
    limit_cores(quota_and_period, quota_and_period);
  }
  for (const Path& group : DirectoriesOf(root, "memory")) limit_memory(group / "memory.limit_in_bytes");
  for (const Path& group : DirectoriesOf(root, "cpu")) {
    limit_cores(NumbersIn(group / "cpu.cfs_quota_us"), NumbersIn(group / "cpu.cfs_period_us"));
  }
  return {{memory}, limit < memory ? std::optional(Bytes{limit}) : std::nullopt, static_cast<unsigned>(cores)};
}

}  // namespace croupier
