// Names the code addresses of one process, inlined functions included. It never uses the network. Not thread-safe.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace croupier::profiler {

class Symbols {
 public:
  // Of this process, even if its binary has been replaced on disk.
  Symbols();
  // Of another process, from a copy of its /proc/PID/maps, and a JIT's perf map if `perf_map` is not empty.
  Symbols(const std::filesystem::path& maps, const std::filesystem::path& perf_map);
  ~Symbols();

  // Innermost first, and never none.
  const std::vector<std::string>& At(std::uintptr_t address);

 private:
  class Elf;

  std::unique_ptr<Elf> elf_;
  std::map<std::uintptr_t, std::pair<std::uintptr_t, std::string>> jit_;  // By start, with the end.
  std::map<std::uintptr_t, std::vector<std::string>> known_;
};

// A demangled C++ name without its return type, parameters and template arguments.
std::string ShortName(std::string_view name);

}  // namespace croupier::profiler
