// Turns a YAML file and --set flags into assignments. Knows no keys; Settings judges those.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/base/status.h"
#include "common/config/settings.h"

namespace croupier {

// The file's assignments, with nested keys joined by dots, and then those of `overrides`, each KEY=VALUE.
// Fails with kInvalid, naming the file and line.
Result<std::vector<Assignment>> ReadAssignments(const std::optional<std::filesystem::path>& file,
                                                const std::vector<std::string>& overrides);

}  // namespace croupier
