// Reads a configuration file as an editor would show it, whichever editor saved it.
#pragma once

#include <filesystem>
#include <string>

#include "common/base/status.h"

namespace croupier {

// The file as UTF-8 with LF line ends and no byte order mark. Takes UTF-8, UTF-16 and UTF-32, and pipes too.
// Fails with kInvalid if it is unreadable, binary, or larger than kMaxConfigFileSize.
Result<std::string> ReadTextFile(const std::filesystem::path& path);

// The same for bytes that have been read.
Result<std::string> DecodeText(const std::string& bytes);

}  // namespace croupier
