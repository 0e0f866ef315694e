#include "profiler/launch.h"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "common/base/text.h"
#include "common/fs/file_system.h"
#include "profiler/collector.h"
#include "profiler/extraction.h"

namespace croupier::profiler {
namespace {

// A JVM then keeps frame pointers, and names its compiled methods in /tmp/perf-PID.map when it exits.
constexpr const char* kJavaOptions =
    "-XX:+IgnoreUnrecognizedVMOptions -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit";

using RingPointer = std::unique_ptr<Ring, void (*)(Ring*)>;

Result<RingPointer> NewRing(const Path& path) {
  ASSIGN_OR_RETURN(const auto file, NewPosixFileSystem()->Open(path, OpenMode::kPrivate));
  RETURN_IF_ERROR(file->Allocate(0, sizeof(Ring)));  // A full disk must not become the program's SIGBUS.
  void* memory = ::mmap(nullptr, sizeof(Ring), PROT_READ | PROT_WRITE, MAP_SHARED, file->descriptor(), 0);
  if (memory == MAP_FAILED) return Status::FromErrno(errno, "cannot map " + Escaped(path.native()));
  return RingPointer(static_cast<Ring*>(memory), [](Ring* ring) { ::munmap(ring, sizeof(Ring)); });
}

// NOLINTBEGIN(concurrency-mt-unsafe): there are no threads.
void AddToVariable(const char* name, const std::string& words) {
  const char* before = std::getenv(name);
  ::setenv(name, (before == nullptr || *before == '\0' ? words : before + (" " + words)).c_str(), 1);
}

Result<pid_t> Spawn(const std::vector<std::string>& command, const Extraction& extraction, const sigset_t& mask) {
  // The loader splits LD_PRELOAD at spaces and colons, and expands "$". Another name for the file has none.
  std::string agent = extraction.agent();
  if (agent.find_first_of(" :$") != std::string::npos) {
    agent =
        fmt::format("/proc/{}/fd/{}/{}", ::getpid(), extraction.descriptor(), extraction.agent().filename().native());
  }
  AddToVariable("LD_PRELOAD", agent);
  AddToVariable("JAVA_TOOL_OPTIONS", kJavaOptions);
  ::setenv(kPreloadVariable, extraction.path().c_str(), 1);

  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = const_cast<char*>(command[i].c_str());
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &mask);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, arguments[0], nullptr, &attributes, arguments.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  if (error != 0)
    return Status(Code::kNotFound, Status::FromErrno(error, "cannot run " + Quoted(command[0])).message());
  return child;
}
// NOLINTEND(concurrency-mt-unsafe)

int Follow(pid_t child, const sigset_t& signals, Ring& ring, Collector& collector) {
  for (int status = 0;; collector.Drain(ring)) {
    if (::waitpid(child, &status, WNOHANG) == child)
      return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    constexpr timespec kPause{.tv_nsec = 20'000'000};
    siginfo_t signal{};
    // What comes from the terminal has reached the program too.
    if (::sigtimedwait(&signals, &signal, &kPause) > 0 && signal.si_signo != SIGCHLD && signal.si_code != SI_KERNEL) {
      ::kill(child, signal.si_signo);
    }
  }
}

// The perf map is read, and removed, only if it is this user's and of this run.
Collector::Process Describe(std::uint64_t image, const Extraction& extraction, std::time_t began) {
  const std::string pid = std::to_string(image >> 32);
  Path perf_map = "/tmp/perf-" + pid + ".map";
  struct stat info {};
  if (::lstat(perf_map.c_str(), &info) != 0 || !S_ISREG(info.st_mode) || info.st_uid != ::geteuid() ||
      info.st_mtime < began)
    perf_map.clear();
  auto symbols = std::make_unique<Symbols>(extraction.path() / fmt::format("croupier-{}.maps", image), perf_map);
  if (!perf_map.empty()) ::unlink(perf_map.c_str());
  return {pid, std::move(symbols)};
}

}  // namespace

Result<Launched> Launch(const std::vector<std::string>& command, const Options& options, const Path& local_dir) {
  sigset_t signals;
  sigset_t before;
  ::sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD}) ::sigaddset(&signals, signal);
  ::pthread_sigmask(SIG_BLOCK, &signals, &before);
  std::signal(SIGCHLD, SIG_DFL);

  Extraction::RemoveDead(local_dir);
  const auto extraction = Extraction::Create(local_dir);
  const auto ring = extraction.ok() ? NewRing((*extraction)->path() / kRingFile) : extraction.status();
  if (!ring.ok()) return Status(Code::kIo, ring.status().message());
  // libgcc's unwinder can deadlock in a program that registers the frames of its JIT.
  Collector::Arm(**ring, options, true);
  Collector collector(options);
  const std::time_t began = std::time(nullptr) - 1;
  ASSIGN_OR_RETURN(const pid_t child, Spawn(command, **extraction, before));
  const int exit_status = Follow(child, signals, **ring, collector);
  collector.Drain(**ring);
  return Launched{exit_status,
                  collector.Finish([&](std::uint64_t image) { return Describe(image, **extraction, began); })};
}

}  // namespace croupier::profiler
