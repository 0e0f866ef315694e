// A master or a worker that `croupier local` runs. It never outlives this process: however that ends, it gets SIGTERM.
//
// Use it from the main thread only, since the kernel ties a child to the thread that started it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/base/status.h"

namespace croupier::cli {

class LocalDaemon {
 public:
  // Its log and its ready file are <dir>/<name>.log and <dir>/<name>.json.
  LocalDaemon(const std::filesystem::path& dir, std::string name);
  LocalDaemon(const LocalDaemon&) = delete;
  LocalDaemon& operator=(const LocalDaemon&) = delete;
  ~LocalDaemon();  // Kills it if it still runs.

  // Runs `program`, from the directory of this one, with a --set for each of `settings`.
  Status Start(const std::string& program, const std::vector<std::string>& settings);

  bool Running();
  bool Ready() const;
  std::string ReadyFile() const;  // Its content.

  void RequestStop();
  // Waits until `deadline`, and then kills it. Fails unless it ended cleanly.
  Status AwaitStop(TimePoint deadline);

  // "<name> <what>", with the end of this run's log. kInvalid if it exited as for a wrong configuration.
  Status Failure(const std::string& what) const;
  // That, with how it ended.
  Status ExitFailure() const;

 private:
  const std::string name_;
  const std::filesystem::path log_;
  const std::filesystem::path ready_file_;
  std::int64_t log_start_ = 0;
  pid_t pid_ = 0;  // Zero unless it runs.
  int wait_status_ = 0;
};

}  // namespace croupier::cli
