// Starts the agent by itself when it is preloaded. Samples go straight to shared memory, so they outlive any kind of
// end.

#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cinttypes>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "profiler/agent/internal.h"

namespace croupier::profiler {
namespace {

char maps_path[PATH_MAX];
pid_t owner = 0;

// Only when a library has been loaded since the last time.
void SaveMaps() {
  static std::atomic<unsigned long long> saved_at = 0;
  unsigned long long loads = 0;
  const auto count = [](dl_phdr_info* info, std::size_t, void* to) {
    *static_cast<unsigned long long*>(to) = info->dlpi_adds;
    return 1;
  };
  ::dl_iterate_phdr(count, &loads);
  if (saved_at.exchange(loads) == loads) return;

  char draft[PATH_MAX + 16];
  std::snprintf(draft, sizeof draft, "%s.%d", maps_path, ::gettid());
  const int from = ::open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  const int to = ::open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  char buffer[4096];
  ssize_t size = 0;
  while ((size = ::read(from, buffer, sizeof buffer)) > 0 && ::write(to, buffer, size) == size) {
  }
  ::close(from);
  ::close(to);
  if (size == 0) std::rename(draft, maps_path);
}

// Whether all the program's threads have ended by pthread_exit. The process would end then, were it not for this one.
bool IsLastThread() {
  char status[4096] = {};
  const int file = ::open("/proc/self/status", O_RDONLY | O_CLOEXEC);
  const ssize_t size = ::read(file, status, sizeof status - 1);
  ::close(file);
  return size > 0 && std::strstr(status, "\nState:\tZ") != nullptr && std::strstr(status, "\nThreads:\t2\n") != nullptr;
}

void* Watch(void*) {
  ::pthread_setname_np(::pthread_self(), "croupier-agent");
  while (!IsLastThread()) {
    ::usleep(20'000);
    RescanThreads();
    SaveMaps();
  }
  return nullptr;
}

[[gnu::constructor]] void StartIfPreloaded() {
  const char* dir = ::secure_getenv(kPreloadVariable);
  if (dir == nullptr) return;
  char path[PATH_MAX];
  std::snprintf(path, sizeof path, "%s/%s", dir, kRingFile);
  const int file = ::open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return;
  void* ring = ::mmap(nullptr, sizeof(Ring), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  ::close(file);
  if (ring == MAP_FAILED || croupier_agent.start(static_cast<Ring*>(ring), nullptr) != 0) return;
  owner = ::getpid();
  std::snprintf(maps_path, sizeof maps_path, "%s/croupier-%" PRIu64 ".maps", dir, Image());
  SaveMaps();

  // The program's signals must never land on this thread.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  if (::pthread_create(&thread, nullptr, Watch, nullptr) == 0) ::pthread_detach(thread);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

[[gnu::destructor]] void SaveLastMaps() {
  if (owner == ::getpid()) SaveMaps();
}

}  // namespace
}  // namespace croupier::profiler
