#include "common/security/watched.h"

#include "common/base/limits.h"
#include "common/fs/file_system.h"

namespace croupier {

Result<std::vector<std::string>> ReadSmallFiles(const std::vector<std::filesystem::path>& paths) {
  std::vector<std::string> contents;
  for (const std::filesystem::path& path : paths) {
    Result<std::string> bytes = std::string();
    if (!path.empty()) bytes = NewPosixFileSystem()->ReadWhole(path, kMaxConfigFileSize);
    if (!bytes.ok()) return Status(Code::kInvalid, bytes.status().message());
    contents.push_back(*std::move(bytes));
  }
  return contents;
}

}  // namespace croupier
