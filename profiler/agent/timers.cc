// One timer for the whole process would signal whichever thread the kernel finds handy, and misjudge their shares.

#include <dirent.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <ctime>

#include "profiler/agent/internal.h"

namespace croupier::profiler {
namespace {

constexpr int kMaxThreads = 8192;
constexpr std::int64_t kSecond = 1'000'000'000;

struct Thread {
  pid_t id;
  int timer;  // -1 if it got none.
  bool alive;
};

Ring* ring = nullptr;
int timer_signal = 0;
Thread threads[kMaxThreads];
int thread_count = 0;

timespec ToTimespec(std::int64_t nanoseconds) { return {nanoseconds / kSecond, nanoseconds % kSecond}; }

// A thread that began after the start is charged from its own beginning. The first period is cut at random, so that
// short threads get their share on average.
int NewTimer(pid_t thread, bool newborn) {
  const bool cpu = ring->metric == Metric::kCpu;
  const auto thread_clock = static_cast<clockid_t>(~static_cast<unsigned>(thread) << 3 | 6);
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = timer_signal;
  event.sigev_value.sival_ptr = ring;
  event._sigev_un._tid = thread;
  int timer = -1;
  if (::syscall(SYS_timer_create, cpu ? thread_clock : CLOCK_MONOTONIC, &event, &timer) != 0) {
    if (errno != EINVAL) ++ring->missed_threads;  // That one means that the thread has ended.
    return -1;
  }
  static std::uint64_t random = Image();
  random = random * 6364136223846793005 + 1442695040888963407;
  const std::int64_t interval = ring->interval;
  const itimerspec times{ToTimespec(interval), ToTimespec(1 + static_cast<std::int64_t>(random >> 16) % interval)};
  ::syscall(SYS_timer_settime, timer, cpu && newborn ? TIMER_ABSTIME : 0, &times, nullptr);
  return timer;
}

void DropEnded() {
  int kept = 0;
  for (int i = 0; i < thread_count; ++i) {
    if (threads[i].alive) {
      threads[kept++] = {threads[i].id, threads[i].timer, false};
    } else if (threads[i].timer >= 0) {
      ::syscall(SYS_timer_delete, threads[i].timer);
    }
  }
  thread_count = kept;
}

void Scan(bool newborn) {
  DIR* tasks = ::opendir("/proc/self/task");
  if (tasks == nullptr) return;
  const int known = thread_count;
  int next = 0;  // The directory keeps its order, so the search starts after the last match.
  while (const dirent* entry = ::readdir(tasks)) {  // NOLINT(concurrency-mt-unsafe): the stream is this thread's own.
    const auto id = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
    if (id <= 0) continue;
    int tried = 0;
    for (; tried < known && threads[next].id != id; ++tried) next = (next + 1) % known;
    if (tried < known) {
      threads[next].alive = true;
    } else if (thread_count < kMaxThreads) {
      threads[thread_count++] = {id, NewTimer(id, newborn), true};
    }
  }
  ::closedir(tasks);
  DropEnded();
}

}  // namespace

void StartTimers(Ring& target, int signal) {
  ring = &target;
  timer_signal = signal;
  Scan(false);
}

void RescanThreads() {
  if (ring != nullptr) Scan(true);
}

void StopTimers() {
  ring = nullptr;
  DropEnded();
}

}  // namespace croupier::profiler
