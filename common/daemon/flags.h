// The command line that both daemons share.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/status.h"

namespace croupier {

// A flag without a value that only one of the daemons has.
struct DaemonSwitch {
  std::string name;
  std::string help;
  bool given = false;
};

struct DaemonFlags {
  std::optional<std::filesystem::path> config;
  std::vector<std::string> overrides;
  std::filesystem::path ready_file;
  bool check_config = false;
  std::string answer;  // For --help and --version: print this, and do nothing else.
};

// `epilogue` ends the help. Fails with kInvalid.
Result<DaemonFlags> ParseDaemonFlags(int argc, char** argv, const std::string& program, const std::string& summary,
                                     const std::string& epilogue, std::span<DaemonSwitch> switches);

}  // namespace croupier
