#include "tests/support/files.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "common/base/status.h"

namespace croupier::test {

namespace fs = std::filesystem;

std::string ReadFile(const fs::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(content).str();
}

void WriteFile(const fs::path& path, std::string_view content) {
  std::ofstream file(path, std::ios::binary);
  file << content;
  CROUPIER_CHECK(file.flush().good());
}

std::vector<fs::path> FilesUnder(const fs::path& dir) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(dir, error), end; !error && entry != end; entry.increment(error)) {
    std::error_code gone;
    if (entry->is_regular_file(gone)) files.push_back(entry->path());
    if (entry->is_directory(gone)) std::ranges::move(FilesUnder(entry->path()), std::back_inserter(files));
  }
  std::ranges::sort(files);
  return files;
}

std::uint64_t BytesUnder(const fs::path& dir) {
  std::uint64_t total = 0;
  for (const fs::path& file : FilesUnder(dir)) {
    std::error_code gone;
    const std::uint64_t size = fs::file_size(file, gone);
    if (!gone) total += size;
  }
  return total;
}

}  // namespace croupier::test
