// Where a daemon stands between its start and its stop. It keeps systemd informed, if that started it. Thread-safe.
#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "common/base/clock.h"
#include "common/base/status.h"
#include "common/net/address.h"

namespace croupier {

// What the ready file says, beside the pid. The addresses are the advertised ones.
struct ReadyInfo {
  std::string id;
  HostPort rpc;
  HostPort http;
  std::optional<HostPort> data;
};

class Settings;

// Fills a fresh Settings as the daemon's start did.
using SettingsLoader = std::function<Status(Settings&)>;

class Lifecycle {
 public:
  // What a serving daemon does. `reload` has a thread of its own, since it may wait for a disk.
  struct Duties {
    std::function<bool()> progressed;  // Whether all its loops have turned since the last call.
    std::function<std::string()> status;
    std::function<Status(const SettingsLoader&)> reload;
  };

  // `ready_file` may be empty.
  explicit Lifecycle(std::filesystem::path ready_file = {}, SettingsLoader loader = {})
      : ready_file_(std::move(ready_file)), loader_(std::move(loader)) {}

  // Says that the daemon serves: logs it, and writes the ready file whole. Does nothing after a stop was requested.
  Status AnnounceReady(const ReadyInfo& info);

  // For a start that waits for something outside. systemd takes it as over, so that no boot or upgrade waits too.
  // Call it again every few seconds.
  static void AnnounceWaiting(const std::string& reason);

  // Removes the ready file and ends the waits below. The first failure given here becomes the daemon's outcome.
  void RequestStop(Status reason = {});

  void RequestReload();

  // Returns when a stop is requested.
  void Serve(const Duties& duties);
  void WaitForStop();

  // A pause that a stop cuts short, for retries during start-up. Returns whether a stop was requested.
  bool WaitForStop(Duration timeout);

  // For a std::stop_callback that cancels other work.
  std::stop_token stop_token() const { return stop_.get_token(); }
  bool stopping() const { return stop_.stop_requested(); }

  // Success from AnnounceReady until RequestStop, and kUnavailable before and after: the answer to /readyz.
  Status Readiness() const;

  Status outcome() const;

 private:
  enum class Phase : std::uint8_t { kStarting, kServing, kStopping };

  const std::filesystem::path ready_file_;
  const SettingsLoader loader_;
  std::stop_source stop_;
  mutable std::mutex mutex_;
  std::condition_variable_any stopped_;
  Phase phase_ = Phase::kStarting;
  Status outcome_;
  bool reload_ = false;
};

}  // namespace croupier
