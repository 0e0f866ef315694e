#include "tests/support/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <ctime>

#include "common/base/bytes.h"
#include "common/base/status.h"
#include "tests/support/files.h"

namespace croupier::test {
namespace {

std::string PathOf(const UniqueFd& fd) { return fmt::format("/proc/self/fd/{}", fd.get()); }

// Unlike a pipe, it never blocks the child.
UniqueFd MemoryFile(std::string_view content = {}) {
  UniqueFd fd(::memfd_create("croupier-test", MFD_CLOEXEC));
  CROUPIER_CHECK(fd);
  WriteFile(PathOf(fd), content);
  CROUPIER_CHECK(::fcntl(fd.get(), F_SETFL, O_APPEND) == 0);
  return fd;
}

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> Environment(const std::vector<std::string>& extra) {
  std::vector<std::string> all = extra;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const std::string_view name = variable.substr(0, variable.find('=') + 1);
    bool keep = !name.starts_with("CROUPIER_");
    for (const std::string& given : extra) keep = keep && !given.starts_with(name);
    if (keep) all.emplace_back(variable);
  }
  return all;
}

}  // namespace

Process::Process(const Command& command) : out_(MemoryFile()), err_(MemoryFile()) {
  const UniqueFd input = MemoryFile(command.input);
  UniqueFd output;
  if (!command.output.empty()) {
    output.reset(::open(command.output.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
    CROUPIER_CHECK(output);
  }
  const std::vector<std::string> environment = Environment(command.environment);
  const std::vector<char*> argv = Pointers(command.arguments);
  const std::vector<char*> envp = Pointers(environment);
  const pid_t parent = ::getpid();

  pid_ = ::fork();
  CROUPIER_CHECK(pid_ >= 0);
  if (pid_ > 0) return;

  // Other threads may have held locks at the fork, so nothing here allocates.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(127);
  // A test that was started in the background inherits some of these as ignored.
  for (const int signal : {SIGINT, SIGHUP, SIGPIPE}) std::signal(signal, SIG_DFL);
  ::dup2(input.get(), STDIN_FILENO);
  ::dup2(output ? output.get() : out_.get(), STDOUT_FILENO);
  ::dup2(err_.get(), STDERR_FILENO);
  ::close_range(STDERR_FILENO + 1, ~0U, 0);
  ::execvpe(argv[0], argv.data(), envp.data());
  ::_exit(127);
}

Process::~Process() {
  Signal(SIGKILL);
  CROUPIER_CHECK(WaitUntil([this] { return !Running(); }));
}

bool Process::Running() {
  int raw = 0;
  if (!status_ && ::waitpid(pid_, &raw, WNOHANG) == pid_) {
    status_ = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
  }
  return !status_;
}

void Process::Signal(int signal) {
  // Until it is reaped, the id is still its own.
  if (status_) return;
  ::kill(pid_, signal);
  if (signal != SIGSTOP) return;
  siginfo_t change{};
  CROUPIER_CHECK(TEMP_FAILURE_RETRY(::waitid(P_PID, pid_, &change, WSTOPPED | WEXITED | WNOWAIT)) == 0);
}

Outcome Process::Wait(Duration limit) {
  const auto ended = [this] { return !Running(); };
  if (WaitUntil(ended, limit)) return {status_.value_or(0), out(), err()};
  Signal(SIGKILL);
  CROUPIER_CHECK(WaitUntil(ended));
  return {128 + SIGKILL, out(), err() + "\n(killed, because it did not end in time)"};
}

bool Process::WaitForOutput(std::string_view text) {
  const auto seen = [&] { return out().find(text) != std::string::npos || err().find(text) != std::string::npos; };
  return WaitUntil([&] { return seen() || !Running(); }) && seen();
}

std::string Process::out() const { return ReadFile(PathOf(out_)); }
std::string Process::err() const { return ReadFile(PathOf(err_)); }

std::uint64_t Process::PeakResidentBytes() const {
  constexpr std::string_view kField = "VmHWM:";
  const std::string status = ReadFile(fmt::format("/proc/{}/status", pid_));
  const std::size_t at = status.find(kField);
  CROUPIER_CHECK(at != std::string::npos);
  return std::stoull(status.substr(at + kField.size())) * kKiB;
}

std::vector<std::string> Process::OpenFiles() const {
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", pid_))) {
    std::error_code closed;
    std::string target = std::filesystem::read_symlink(entry.path(), closed);
    if (!closed) files.push_back(std::move(target));
  }
  return files;
}

double Process::CpuSeconds() const {
  clockid_t clock{};
  timespec used{};
  CROUPIER_CHECK(::clock_getcpuclockid(pid_, &clock) == 0 && ::clock_gettime(clock, &used) == 0);
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

std::string BuiltProgram(std::string_view name) { return std::filesystem::path(CROUPIER_PROGRAM_DIR) / name; }

}  // namespace croupier::test
