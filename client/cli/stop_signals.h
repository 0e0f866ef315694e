// Holds back Ctrl-C, SIGTERM and SIGHUP, for a command that must clean up before it ends.
#pragma once

#include <csignal>

#include "common/base/clock.h"

namespace croupier::cli {

// Create it before any thread, since threads inherit the signal mask. The signals stay blocked to the process's end.
class StopSignals {
 public:
  StopSignals();

  // Waits for about `time`. Returns whether a signal came, during the wait or since the last one.
  bool Wait(Duration time) const;

 private:
  sigset_t signals_{};
};

}  // namespace croupier::cli
