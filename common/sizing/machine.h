// What the machine, and the cgroups that this process is in, allow it. Knows cgroup v1 and v2.
#pragma once

#include <filesystem>
#include <optional>

#include "common/base/bytes.h"

namespace croupier {

struct Machine {
  Bytes memory;
  std::optional<Bytes> cgroup_memory;  // The tightest limit on the way up, if it is below `memory`.
  unsigned cores = 1;                  // Those that it may run on, or its CPU quota rounded up if that is less.
};

// `root` is where proc/ and the cgroup mounts are found.
Machine ExamineMachine(const std::filesystem::path& root = "/");

}  // namespace croupier
