// Between the agent, which takes samples inside a process, and whoever turns them into profiles.
//
// Both always come from one build, so nothing here has a version.
#pragma once

#include <atomic>
#include <cstdint>

namespace croupier::profiler {

enum class Metric : std::uint8_t { kCpu, kWall, kHeap, kLock };

struct Sample {
  static constexpr int kMaxDepth = 192;

  std::uint64_t image;  // Names one run of one program.
  std::int64_t nanoseconds;
  Metric metric;
  std::uint16_t depth;
  char thread[16];
  char label[257];
  std::uintptr_t stack[kMaxDepth];  // Innermost first. Each lies within its call instruction.
};

// Works in memory that several processes share, and starts as zeros. Any thread or signal handler may fill a place; one
// thread empties them. The first free place is taken, so few pages are ever touched.
struct Ring {
  static constexpr int kPlaces = 2048;
  enum State : std::uint8_t { kFree, kFilling, kFull };

  // Set before the agent starts.
  std::atomic<Metric> metric;
  std::atomic<std::int64_t> interval;  // In nanoseconds; 0 for no timers.
  std::atomic<bool> frame_pointers;    // Else libgcc reads the unwind tables.

  std::atomic<std::uint64_t> dropped;
  std::atomic<std::uint64_t> missed_threads;  // Those that could not get a timer.
  std::atomic<State> states[kPlaces];
  Sample samples[kPlaces];
};

// The calls are for one thread at a time, except for `record`.
struct Agent {
  // `ring` must live as long as the process. `label` runs in signal handlers, and may return null. Returns 0 or errno.
  int (*start)(Ring* ring, const char* (*label)());
  // Finds the threads that have begun or ended. Call it several times a second.
  void (*rescan)();
  void (*stop)();
  // Adds a sample of the caller's stack.
  void (*record)(Metric metric, std::int64_t nanoseconds);
};

inline constexpr const char* kAgentSymbol = "croupier_agent";

// A preloaded agent finds a directory in this variable. It maps kRingFile there, and keeps a copy of /proc/self/maps in
// "croupier-<image>.maps". The top half of `image` is the process's id.
inline constexpr const char* kPreloadVariable = "CROUPIER_AGENT_DIR";
inline constexpr const char* kRingFile = "croupier-ring";

}  // namespace croupier::profiler
