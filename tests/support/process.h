// A child process with captured output. It cannot outlive its owner, nor the thread that started it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/unique_fd.h"
#include "tests/support/wait.h"

namespace croupier::test {

struct Command {
  std::vector<std::string> arguments;    // The first is the program: a path, or a name in PATH.
  std::string input;                     // All of its standard input.
  std::vector<std::string> environment;  // NAME=VALUE, beside this process's variables but for CROUPIER_*.
  std::filesystem::path output;          // Takes the standard output, which is then not captured.
};

struct Outcome {
  int status = 0;  // As a shell gives it: 128 + N after signal N.
  std::string out;
  std::string err;
};

// Not thread-safe.
class Process {
 public:
  explicit Process(const Command& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();  // Kills it if it still runs.

  pid_t pid() const { return pid_; }
  bool Running();
  // For SIGSTOP, returns once every thread has stopped.
  void Signal(int signal);

  // Waits for its end. Past `limit` it is killed, which the outcome shows.
  Outcome Wait(Duration limit = 4 * kPatience);
  // Whether `text` appeared on its standard output or error before it ended.
  [[nodiscard]] bool WaitForOutput(std::string_view text);

  // What it has written so far.
  std::string out() const;
  std::string err() const;

  // While it runs.
  std::uint64_t PeakResidentBytes() const;
  std::vector<std::string> OpenFiles() const;  // What each descriptor refers to.
  double CpuSeconds() const;                   // User and system, over all threads.

 private:
  UniqueFd out_;
  UniqueFd err_;
  pid_t pid_ = -1;
  std::optional<int> status_;
};

inline Outcome RunToEnd(const Command& command) { return Process(command).Wait(); }

// The path of one of this build's programs, such as "croupier-worker".
std::string BuiltProgram(std::string_view name);

}  // namespace croupier::test
