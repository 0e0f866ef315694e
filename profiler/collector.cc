#include "profiler/collector.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace croupier::profiler {
namespace {

// Past this many different stacks, new ones keep only their innermost frame; past twice as many, none.
constexpr std::size_t kMaxStacks = 20'000;

// A sample of a lock or of the heap starts in the profiler, and in the code of the lock or the allocator. What matters
// is who called those.
bool IsPlumbing(Metric metric, std::string_view function) {
  constexpr std::array kLock = {
      "[croupier-agent", "croupier::profiler::", "NoteWait",         "NoteCycles",       "pthread_mutex", "__gthread",
      "std::mutex",      "std::lock_guard",      "std::unique_lock", "std::scoped_lock", "absl::",        "[libabsl",
      "gpr_mu_",         "rocksdb::port::Mutex"};
  constexpr std::array kHeap = {
      "tcmalloc::",       "[libtcmalloc", "tc_",           "operator new",   "malloc",
      "calloc",           "realloc",      "GetStackTrace", "std::allocator", "std::__new_allocator",
      "std::_Vector_base"};
  const auto starts = [&](const char* start) { return function.starts_with(start); };
  if (metric == Metric::kLock) return std::ranges::any_of(kLock, starts);
  return metric == Metric::kHeap && std::ranges::any_of(kHeap, starts);
}

}  // namespace

void Collector::Arm(Ring& ring, const Options& options, bool frame_pointers) {
  Collector(options).Drain(ring);  // What came too late for the last profile.
  ring.metric = options.timer.value_or(Metric::kCpu);
  ring.interval = options.timer ? options.interval.count() : 0;
  ring.frame_pointers = options.frame_pointers.value_or(frame_pointers);
}

void Collector::Drain(Ring& ring) {
  for (int place = 0; place < Ring::kPlaces; ++place) {
    if (ring.states[place].load(std::memory_order_acquire) != Ring::kFull) continue;
    const Sample& sample = ring.samples[place];
    const auto text = [](const auto& field) { return std::string(field, ::strnlen(field, sizeof field)); };
    const int depth = std::min<int>(sample.depth, Sample::kMaxDepth);
    Add({sample.image,
         std::min(sample.metric, Metric::kLock),
         text(sample.thread),
         text(sample.label),
         {sample.stack, sample.stack + depth}},
        sample.nanoseconds);
    ring.states[place].store(Ring::kFree, std::memory_order_release);
  }
  dropped_ += ring.dropped.exchange(0);
  missed_threads_ += ring.missed_threads.exchange(0);
}

void Collector::AddHeap(std::span<const std::uintptr_t> stack, std::int64_t bytes) {
  Add({.image = 0, .metric = Metric::kHeap, .stack = {stack.begin(), stack.end()}}, bytes);
}

void Collector::Add(Key key, std::int64_t value) {
  if (sums_.size() >= kMaxStacks && key.metric != Metric::kHeap && !sums_.contains(key)) {
    key.stack.resize(std::min<std::size_t>(key.stack.size(), 1));
    if (sums_.size() >= 2 * kMaxStacks && !sums_.contains(key)) key = {key.image, key.metric};
    key.stack.shrink_to_fit();
  }
  sums_[std::move(key)] += value;
}

Profile Collector::Finish(const std::function<Process(std::uint64_t)>& describe) {
  Profile profile;
  profile.start = std::exchange(start_, std::chrono::system_clock::now());
  profile.duration = std::max<Duration>(start_ - profile.start, {});
  if (options_.timer) {
    profile.metrics.push_back(*options_.timer);
    profile.period = options_.interval;
  }
  if (options_.alloc) profile.metrics.push_back(Metric::kHeap);
  if (options_.lock) profile.metrics.push_back(Metric::kLock);
  if (dropped_ > 0)
    profile.notes.push_back(fmt::format("{} samples were dropped; use a longer interval", std::exchange(dropped_, 0)));
  if (missed_threads_ > 0) {
    profile.notes.push_back(
        fmt::format("{} threads got no timer; raise the limit on pending signals", std::exchange(missed_threads_, 0)));
  }
  if (sums_.size() > kMaxStacks) profile.notes.emplace_back("rare stacks were cut short; use a shorter chunktime");

  Process process;
  std::uint64_t image = 0;
  for (const auto& [key, value] : std::exchange(sums_, {})) {
    if (std::exchange(image, key.image) != key.image || !process.symbols) {
      process = {};  // Its memory goes first.
      process = describe(image);
    }
    Profile::Stack stack{profile.Intern(process.name), profile.Intern(key.label), profile.Intern(key.thread)};
    for (const std::uintptr_t address : key.stack) {
      for (const std::string& function : process.symbols->At(address)) {
        if (!stack.frames.empty() || !IsPlumbing(key.metric, function)) {
          stack.frames.push_back(profile.Intern(function));
        }
      }
    }
    if (stack.frames.empty()) stack.frames.push_back(profile.Intern("[unknown]"));
    profile.Add(stack, key.metric, value);
  }
  return profile;
}

}  // namespace croupier::profiler
