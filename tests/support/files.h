// Whole files and directory trees, as tests look at them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace croupier::test {

// Empty if there is no such file.
std::string ReadFile(const std::filesystem::path& path);
void WriteFile(const std::filesystem::path& path, std::string_view content);

// The regular files at any depth, sorted. Both tolerate files that go while they look.
std::vector<std::filesystem::path> FilesUnder(const std::filesystem::path& dir);
std::uint64_t BytesUnder(const std::filesystem::path& dir);

}  // namespace croupier::test
