#include "client/cli/local_daemon.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <deque>
#include <fstream>
#include <sstream>
#include <thread>

#include "common/base/text.h"
#include "common/base/unique_fd.h"

namespace croupier::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLogLinesShown = 5;

[[noreturn]] void BecomeDaemon(char* const* argv, int log, pid_t parent) {
  sigset_t none;
  sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  // In a session of its own it misses the terminal's Ctrl-C, so the workers can be stopped before their master.
  ::setsid();
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (::getppid() == parent) {
    ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    ::dup2(log, STDOUT_FILENO);
    ::dup2(log, STDERR_FILENO);
    ::execv(argv[0], argv);
  }
  ::_exit(127);
}

}  // namespace

LocalDaemon::LocalDaemon(const fs::path& dir, std::string name)
    : name_(std::move(name)), log_(dir / (name_ + ".log")), ready_file_(dir / (name_ + ".json")) {}

LocalDaemon::~LocalDaemon() { (void)AwaitStop(TimePoint::min()); }

Status LocalDaemon::Start(const std::string& program, const std::vector<std::string>& settings) {
  std::error_code error;
  const fs::path path = fs::read_symlink("/proc/self/exe", error).parent_path() / program;
  if (error || ::access(path.c_str(), X_OK) != 0) {
    return Status::FromErrno(error ? error.value() : errno,
                             "cannot run " + Quoted(path.native()) + ", which must be installed beside croupier");
  }
  if (fs::remove(ready_file_, error); error) {
    return Status::FromErrno(error.value(), "cannot remove " + Quoted(ready_file_.native()));
  }
  const UniqueFd log(::open(log_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644));
  if (!log) return Status::FromErrno(errno, "cannot open " + Quoted(log_.native()));
  log_start_ = ::lseek(log.get(), 0, SEEK_END);

  std::vector<std::string> arguments = {path, "--ready-file", ready_file_};
  for (const std::string& setting : settings) arguments.insert(arguments.end(), {"--set", setting});
  std::vector<char*> argv(arguments.size() + 1);
  for (std::size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();

  std::signal(SIGCHLD, SIG_DFL);  // If the parent left it ignored, no exit could be waited for.
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) return Status::FromErrno(errno, "cannot start " + name_);
  if (child == 0) BecomeDaemon(argv.data(), log.get(), parent);
  pid_ = child;
  return {};
}

bool LocalDaemon::Running() {
  if (pid_ != 0 && ::waitpid(pid_, &wait_status_, WNOHANG) == pid_) pid_ = 0;
  return pid_ != 0;
}

bool LocalDaemon::Ready() const { return ::access(ready_file_.c_str(), F_OK) == 0; }

std::string LocalDaemon::ReadyFile() const {
  std::ostringstream content;
  content << std::ifstream(ready_file_).rdbuf();
  return content.str();
}

void LocalDaemon::RequestStop() {
  if (Running()) ::kill(pid_, SIGTERM);
}

Status LocalDaemon::AwaitStop(TimePoint deadline) {
  while (Running() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  if (Running()) {
    ::kill(pid_, SIGKILL);
    TEMP_FAILURE_RETRY(::waitpid(pid_, &wait_status_, 0));
    pid_ = 0;
    return Failure("did not stop within the timeout, and was killed");
  }
  // SIGTERM itself ends a daemon that has only just started.
  const bool clean = WIFEXITED(wait_status_) ? WEXITSTATUS(wait_status_) == 0 : WTERMSIG(wait_status_) == SIGTERM;
  return clean ? Status() : ExitFailure();
}

Status LocalDaemon::Failure(const std::string& what) const {
  std::ifstream log(log_);
  log.seekg(log_start_);
  std::deque<std::string> lines;
  for (std::string line; std::getline(log, line);) {
    lines.push_back(line);
    if (lines.size() > kLogLinesShown) lines.pop_front();
  }
  std::string message = fmt::format("{} {}; its log is {}", name_, what, Quoted(log_.native()));
  for (const std::string& line : lines) message += "\n  " + Escaped(line);
  const bool misconfigured = WIFEXITED(wait_status_) && WEXITSTATUS(wait_status_) == ExitStatus(Code::kInvalid);
  return {misconfigured ? Code::kInvalid : Code::kUnavailable, message};
}

Status LocalDaemon::ExitFailure() const {
  return Failure(WIFEXITED(wait_status_) ? fmt::format("exited with status {}", WEXITSTATUS(wait_status_))
                                         : fmt::format("was ended by signal {}", WTERMSIG(wait_status_)));
}

}  // namespace croupier::cli
