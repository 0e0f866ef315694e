#include "common/daemon/lifecycle.h"

#include <fmt/core.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <thread>

#include "common/base/text.h"
#include "common/daemon/log.h"

namespace croupier {
namespace {

Status WriteWhole(const std::filesystem::path& path, const std::string& text) {
  const std::string what = fmt::format("cannot write the ready file {}", Quoted(path.native()));
  const std::string draft = fmt::format("{}.{}.tmp", path.native(), ::getpid());
  ::unlink(draft.c_str());
  std::FILE* file = std::fopen(draft.c_str(), "wxe");
  if (file == nullptr) return Status::FromErrno(errno, what);
  const bool written = std::fputs(text.c_str(), file) >= 0;
  if (std::fclose(file) == 0 && written && std::rename(draft.c_str(), path.c_str()) == 0) return {};
  Status failure = Status::FromErrno(errno, what);
  ::unlink(draft.c_str());
  return failure;
}

}  // namespace

Status Lifecycle::AnnounceReady(const ReadyInfo& info) {
  const std::lock_guard lock(mutex_);
  if (phase_ == Phase::kStopping) return {};
  if (!ready_file_.empty()) {
    nlohmann::json json = {
        {"id", info.id}, {"pid", ::getpid()}, {"rpc", info.rpc.ToString()}, {"http", info.http.ToString()}};
    if (info.data) json["data"] = info.data->ToString();
    RETURN_IF_ERROR(WriteWhole(ready_file_, json.dump() + "\n"));
  }
  phase_ = Phase::kServing;
  ::sd_notify(0, "READY=1");
  LogInfo("{} is ready: rpc {}, http {}{}", info.id, info.rpc.ToString(), info.http.ToString(),
          info.data ? ", data " + info.data->ToString() : "");
  return {};
}

void Lifecycle::AnnounceWaiting(const std::string& reason) {
  ::sd_notifyf(0, "READY=1\nWATCHDOG=1\nSTATUS=%s", Escaped(reason).c_str());
}

void Lifecycle::RequestStop(Status reason) {
  {
    const std::lock_guard lock(mutex_);
    if (outcome_.ok()) outcome_ = std::move(reason);
    if (phase_ == Phase::kServing && !ready_file_.empty()) ::unlink(ready_file_.c_str());
    if (std::exchange(phase_, Phase::kStopping) != Phase::kStopping) ::sd_notify(0, "STOPPING=1\nSTATUS=stopping");
  }
  stop_.request_stop();  // Outside the lock, as it runs callbacks.
}

void Lifecycle::RequestReload() {
  const std::lock_guard lock(mutex_);
  reload_ = true;
  stopped_.notify_all();
}

void Lifecycle::Serve(const Duties& duties) {
  std::uint64_t limit = 0;
  const bool watched = ::sd_watchdog_enabled(0, &limit) > 0;
  const Duration pause = watched ? std::min<Duration>(std::chrono::microseconds(limit / 4), std::chrono::seconds(2))
                                 : std::chrono::seconds(2);
  const std::jthread reloader([&] {
    std::unique_lock lock(mutex_);
    while (stopped_.wait(lock, stop_token(), [this] { return std::exchange(reload_, false); })) {
      lock.unlock();
      const Status reloaded = duties.reload(loader_);
      reloaded.ok() ? LogInfo("reloaded the settings that can change without a restart")
                    : LogError("keeping the old settings: {}", reloaded.message());
      lock.lock();
    }
  });
  do {
    ::sd_notifyf(0, "%sSTATUS=%s", watched && duties.progressed() ? "WATCHDOG=1\n" : "",
                 Escaped(duties.status()).c_str());
  } while (!WaitForStop(pause));
}

void Lifecycle::WaitForStop() {
  std::unique_lock lock(mutex_);
  stopped_.wait(lock, stop_token(), [] { return false; });
}

bool Lifecycle::WaitForStop(Duration timeout) {
  std::unique_lock lock(mutex_);
  stopped_.wait_for(lock, stop_token(), timeout, [] { return false; });
  return stopping();
}

Status Lifecycle::Readiness() const {
  const std::lock_guard lock(mutex_);
  if (phase_ == Phase::kServing) return {};
  return {Code::kUnavailable, phase_ == Phase::kStarting ? "starting" : "stopping"};
}

Status Lifecycle::outcome() const {
  const std::lock_guard lock(mutex_);
  return outcome_;
}

}  // namespace croupier
