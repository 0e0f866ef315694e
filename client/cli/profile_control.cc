// croupier profile start, stop and record

#include <fmt/core.h>
#include <unistd.h>

#include "client/cli/options.h"
#include "client/cli/output.h"
#include "client/cli/profile_report.h"
#include "client/cli/stop_signals.h"
#include "common/base/text.h"

namespace croupier::cli {
namespace {

using namespace std::chrono_literals;

constexpr const char* kWorkersDefault = "worker.profiler.options";

Result<v1::ProfileList> Stop(const Worker& worker) { return worker.admin.StopProfile(); }

class StartCommand final : public Command {
 public:
  Usage Describe() override {
    return {"profile start", "Start profiling", choice_.After({ProfilerOptions(options_, kWorkersDefault)}),
            "It goes on until `croupier profile stop`, with a new file on the worker every chunktime."};
  }

  Status Run() override {
    ASSIGN_OR_RETURN(const std::vector<Worker> workers, choice_.Find());
    return ForEach(workers, [&](std::size_t i) -> Status {
      ASSIGN_OR_RETURN(const v1::ProfilerStatus status, workers[i].admin.StartProfile(options_));
      return Print(fmt::format("{}: profiling with {} into {}\n", workers[i].id, Escaped(status.options()),
                               Escaped(status.local_dir())));
    });
  }

 private:
  WorkerChoice choice_;
  std::string options_;
};

class StopCommand final : public Command {
 public:
  Usage Describe() override {
    return {"profile stop", "Stop profiling, and show the hottest functions", choice_.After(report_.After({})),
            "The workers' profiles merge into one. Each worker also keeps its own."};
  }

  Status Run() override {
    ASSIGN_OR_RETURN(const std::vector<Worker> workers, choice_.Find());
    return Gather(workers, Stop, report_);
  }

 private:
  WorkerChoice choice_;
  ProfileReport report_;
};

class RecordCommand final : public Command {
 public:
  Usage Describe() override {
    return {
        "profile record", "Profile for a while, and show the hottest functions",
        choice_.After(report_.After({{"--duration", "DURATION", "How long (default: 10s)", DurationSetter(duration_)},
                                     ProfilerOptions(options_, kWorkersDefault)})),
        "Ctrl-C ends it early, and keeps the result.\nExample: croupier profile record --duration 30s --output "
        "cpu.html"};
  }

  Status Run() override {
    const StopSignals signals;
    ASSIGN_OR_RETURN(const std::vector<Worker> workers, choice_.Find());
    std::vector<char> started(workers.size());
    Status starts = ForEach(workers, [&](std::size_t i) {
      Status status = workers[i].admin.StartProfile(options_).status();
      started[i] = status.ok() ? 1 : 0;
      return status;
    });
    // A profile that someone else started is theirs to stop.
    std::vector<Worker> ours;
    for (std::size_t i = 0; i < workers.size(); ++i) {
      if (started[i] != 0) ours.push_back(workers[i]);
    }
    if (ours.empty()) return starts;
    Wait(signals);
    RETURN_IF_ERROR(Gather(ours, Stop, report_));
    return starts;
  }

 private:
  void Wait(const StopSignals& signals) const {
    const bool terminal = ::isatty(STDERR_FILENO) == 1;
    const TimePoint end = std::chrono::steady_clock::now() + duration_;
    for (Duration left = duration_; left > 0s; left = end - std::chrono::steady_clock::now()) {
      if (terminal)
        fmt::print(stderr, "\r\x1B[Krecording: {} s left", std::chrono::ceil<std::chrono::seconds>(left).count());
      if (signals.Wait(std::min<Duration>(left, 250ms))) break;
    }
    if (terminal) fmt::print(stderr, "\r\x1B[K");
  }

  WorkerChoice choice_;
  ProfileReport report_;
  std::string options_;
  std::chrono::milliseconds duration_ = 10s;
};

}  // namespace

std::unique_ptr<Command> NewProfileStartCommand() { return std::make_unique<StartCommand>(); }
std::unique_ptr<Command> NewProfileStopCommand() { return std::make_unique<StopCommand>(); }
std::unique_ptr<Command> NewProfileRecordCommand() { return std::make_unique<RecordCommand>(); }

}  // namespace croupier::cli
