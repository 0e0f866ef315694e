#include <absl/base/internal/cycleclock.h>
#include <absl/synchronization/mutex.h>
#include <dlfcn.h>
#include <pthread.h>

#include <cerrno>
#include <mutex>

#include "profiler/hooks.h"

namespace croupier::profiler {
namespace {

std::atomic<const Agent*> recorder = nullptr;
std::atomic<std::int64_t> step = 1;
std::atomic<std::int64_t> waited = 0;
std::atomic<double> nanoseconds_per_cycle = 0;
std::atomic<int (*)(pthread_mutex_t*)> real_lock = nullptr;

// The wait that completes a step stands for all of it, so each gets its share on average.
void NoteWait(std::int64_t nanoseconds) {
  [[gnu::tls_model("initial-exec")]] static thread_local bool recording = false;
  const Agent* agent = recorder;
  if (agent == nullptr || recording) return;
  const std::int64_t size = step;
  const std::int64_t before = waited.fetch_add(nanoseconds);
  const std::int64_t steps = (before + nanoseconds) / size - before / size;
  recording = true;
  if (steps > 0) agent->record(Metric::kLock, steps * size);
  recording = false;
}

// Abseil calls this on the thread that releases the lock.
void NoteCycles(std::int64_t cycles) {
  NoteWait(static_cast<std::int64_t>(static_cast<double>(cycles) * nanoseconds_per_cycle));
}

}  // namespace

void SampleLockWaits(const Agent* agent, Duration interval) {
  static std::once_flag registered;
  if (agent != nullptr) {
    std::call_once(registered, [] {
      nanoseconds_per_cycle = 1e9 / absl::base_internal::CycleClock::Frequency();
      absl::RegisterMutexProfiler(NoteCycles);
    });
  }
  step = std::max<std::int64_t>(interval.count(), 1);
  recorder = agent;
}

}  // namespace croupier::profiler

// Takes the place of libc's, for the whole process. Without a lock profile, it only passes the call on.
extern "C" [[gnu::visibility("default")]] int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  using namespace croupier::profiler;
  auto* lock = real_lock.load(std::memory_order_relaxed);
  if (lock == nullptr) real_lock = lock = reinterpret_cast<decltype(lock)>(::dlsym(RTLD_NEXT, "pthread_mutex_lock"));
  if (recorder.load(std::memory_order_relaxed) == nullptr) return lock(mutex);
  if (const int tried = ::pthread_mutex_trylock(mutex); tried != EBUSY) return tried;
  const auto since = std::chrono::steady_clock::now();
  const int locked = lock(mutex);
  NoteWait((std::chrono::steady_clock::now() - since).count());
  return locked;
}
