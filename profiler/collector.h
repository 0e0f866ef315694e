// Sums samples by their raw stacks, in bounded memory, and names them at the end. Not thread-safe.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "profiler/options.h"
#include "profiler/profile.h"
#include "profiler/symbols.h"

namespace croupier::profiler {

class Collector {
 public:
  struct Process {
    std::string name;
    std::unique_ptr<Symbols> symbols;
  };

  explicit Collector(const Options& options) : options_(options) {}

  // Prepares `ring` for the agent's start.
  static void Arm(Ring& ring, const Options& options, bool frame_pointers);
  void Drain(Ring& ring);
  void AddHeap(std::span<const std::uintptr_t> stack, std::int64_t bytes);

  // All since the last call. `describe` gets each sample's image, and 0 for the heap.
  Profile Finish(const std::function<Process(std::uint64_t)>& describe);

 private:
  struct Key {
    std::uint64_t image;
    Metric metric;
    std::string thread;
    std::string label;
    std::vector<std::uintptr_t> stack;

    auto operator<=>(const Key&) const = default;
  };

  void Add(Key key, std::int64_t value);

  const Options options_;
  std::chrono::system_clock::time_point start_ = std::chrono::system_clock::now();
  std::map<Key, std::int64_t> sums_;
  std::uint64_t dropped_ = 0;
  std::uint64_t missed_threads_ = 0;
};

}  // namespace croupier::profiler
