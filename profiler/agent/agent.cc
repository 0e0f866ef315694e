#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <ctime>

#include "profiler/agent/internal.h"

namespace croupier::profiler {
namespace {

// It is ignored by default, so a program that resets its handlers loses samples, and not its life.
constexpr int kSignal = SIGURG;

std::atomic<Ring*> active = nullptr;
std::atomic<const char* (*)()> label_of_thread = nullptr;
std::atomic<std::uint64_t> image = 0;

[[gnu::always_inline]] inline void Add(Ring& ring, Metric metric, std::int64_t nanoseconds, const ucontext_t* context) {
  for (int place = 0; place < Ring::kPlaces; ++place) {
    Ring::State state = ring.states[place].load(std::memory_order_relaxed);
    if (state != Ring::kFree || !ring.states[place].compare_exchange_strong(state, Ring::kFilling)) continue;
    Sample& sample = ring.samples[place];
    sample.image = image;
    sample.nanoseconds = nanoseconds;
    sample.metric = metric;
    ::prctl(PR_GET_NAME, sample.thread);
    const auto get_label = label_of_thread.load();
    const char* label = get_label == nullptr ? nullptr : get_label();
    std::size_t size = 0;
    for (; label != nullptr && label[size] != '\0' && size + 1 < sizeof sample.label; ++size)
      sample.label[size] = label[size];
    sample.label[size] = '\0';
    sample.depth = ring.frame_pointers && context != nullptr
                       ? UnwindByFramePointers(*context, sample.stack, Sample::kMaxDepth)
                       : UnwindByTables(context, sample.stack, Sample::kMaxDepth);
    ring.states[place].store(Ring::kFull, std::memory_order_release);
    return;
  }
  ++ring.dropped;
}

// CPU timers fire no faster than the kernel ticks; the overrun has the rest.
void OnSignal(int, siginfo_t* info, void* context) {
  Ring* ring = active;
  if (ring == nullptr || info->si_code != SI_TIMER || info->si_value.sival_ptr != ring) return;
  const int saved = errno;
  Add(*ring, ring->metric, ring->interval * (1 + std::int64_t{info->si_overrun}), static_cast<ucontext_t*>(context));
  errno = saved;
}

void Record(Metric metric, std::int64_t nanoseconds) {
  if (Ring* ring = active) Add(*ring, metric, nanoseconds, nullptr);
}

// The handler stays for good, since a signal may still be on its way after a stop.
int Start(Ring* ring, const char* (*label)()) {
  if (!ring->frame_pointers && !LoadUnwinder()) return ELIBACC;
  Image();
  struct sigaction action {};
  action.sa_sigaction = OnSignal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  if (::sigaction(kSignal, &action, nullptr) != 0) return errno;
  label_of_thread = label;
  active = ring;
  if (ring->interval > 0) StartTimers(*ring, kSignal);
  return 0;
}

void Stop() {
  StopTimers();
  active = nullptr;
}

}  // namespace

std::uint64_t Image() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  if (image == 0) image = static_cast<std::uint64_t>(::getpid()) << 32 | static_cast<std::uint32_t>(now.tv_nsec);
  return image;
}

}  // namespace croupier::profiler

const croupier::profiler::Agent croupier_agent = {croupier::profiler::Start, croupier::profiler::RescanThreads,
                                                  croupier::profiler::Stop, croupier::profiler::Record};
