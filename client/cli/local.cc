// croupier local

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <list>
#include <nlohmann/json.hpp>

#include "client/cli/local_daemon.h"
#include "client/cli/options.h"
#include "client/cli/output.h"
#include "client/cli/stop_signals.h"
#include "common/base/text.h"
#include "common/base/unique_fd.h"
#include "common/net/address.h"

namespace croupier::cli {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;
using std::chrono_literals::operator""ms;

constexpr std::uint32_t kDefaultWorkers = 2;
constexpr std::uint32_t kMaxWorkers = 64;

std::string WorkerName(std::uint32_t index) { return fmt::format("worker-{}", index); }

// KEY=VALUE with a value that YAML reads as just this text, of which a JSON string is one spelling.
std::string TextSetting(std::string_view key, const std::string& text) {
  return fmt::format("{}={}", key, Json(text).dump());
}

// Holds the directory for this run.
Result<UniqueFd> Claim(const fs::path& dir) {
  std::error_code error;
  fs::create_directories(dir, error);
  if (error) return Status::FromErrno(error.value(), "cannot create " + Quoted(dir.native()));
  UniqueFd fd(::open(dir.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (fd && ::flock(fd.get(), LOCK_EX | LOCK_NB) == 0) return fd;
  if (errno != EWOULDBLOCK) return Status::FromErrno(errno, "cannot lock " + Quoted(dir.native()));
  return Status(Code::kConflict,
                "another `croupier local` is using " + Quoted(dir.native()) + "; stop it, or give another --dir");
}

class LocalCommand final : public Command {
 public:
  Usage Describe() override {
    return {"local",
            "Run a cluster on this machine, until Ctrl-C",
            {
                {.name = "--dir",
                 .value = "DIR",
                 .help = "Holds the data and the logs; a later run takes them up again",
                 .set = [this](std::string_view text) { return SetDir(text); },
                 .required = true},
                {"--workers", "N", "Number of workers (default: as many as DIR has, or 2)",
                 NumberSetter(worker_count_, 1, kMaxWorkers)},
                {.name = "--set",
                 .value = "KEY=VALUE",
                 .help = "A setting for the master or for every worker; repeatable",
                 .set = [this](std::string_view text) { return AddSetting(text); },
                 .repeatable = true},
                {"--master", "HOST:PORT", "Where the master listens (default: 127.0.0.1:9097)",
                 [this](std::string_view text) { return SetMaster(text); }},
                TimeoutOption(timeout_),
                {"--token-file", "FILE", "Ignored", [](std::string_view) { return Status(); }},
                JsonOption(json_),
            },
            "Workers take free ports, and 512MiB of memory each unless worker.memory is set.\n"
            "Example: croupier local --dir /tmp/cluster --set worker.memory=1GiB"};
  }

  Status Run() override {
    const StopSignals signals;
    ASSIGN_OR_RETURN(const UniqueFd claim, Claim(dir_));
    Status outcome = Serve(signals);
    if (outcome.code() == Code::kCancelled) outcome = {};

    // Workers go first, so that they can take their leave of the master.
    for (std::list<LocalDaemon>* daemons : {&workers_, &masters_}) {
      for (LocalDaemon& daemon : *daemons) daemon.RequestStop();
      const TimePoint deadline = std::chrono::steady_clock::now() + timeout_;
      for (LocalDaemon& daemon : *daemons) {
        if (Status stopped = daemon.AwaitStop(deadline); outcome.ok()) outcome = std::move(stopped);
      }
    }
    return outcome;
  }

 private:
  Status SetDir(std::string_view text) {
    std::error_code error;
    dir_ = fs::absolute(text, error);
    if (!error && IsPrintable(dir_.native())) return {};
    return {Code::kInvalid, Quoted(text) + " must be the path of a directory, in printable UTF-8"};
  }

  Status AddSetting(std::string_view text) {
    if (text.find('=') == std::string_view::npos) {
      return {Code::kInvalid, Quoted(text) + " is not KEY=VALUE, such as worker.memory=1GiB"};
    }
    settings_.emplace_back(text);
    return {};
  }

  Status SetMaster(std::string_view text) {
    ASSIGN_OR_RETURN(const HostPort address, ParseHostPort(text));
    settings_.push_back(TextSetting("master.host", address.host));
    settings_.push_back(fmt::format("master.rpc_port={}", address.port));
    return {};
  }

  // The user's settings but for those of `other_role`, and the `defaults` that they do not replace.
  std::vector<std::string> Settings(std::vector<std::string> defaults, std::string_view other_role) const {
    std::vector<std::string> given = settings_;
    std::erase_if(given, [&](const std::string& setting) { return setting.starts_with(other_role); });
    for (const std::string& setting : given) {
      const std::string key = setting.substr(0, setting.find('=') + 1);
      std::erase_if(defaults, [&](const std::string& other) { return other.starts_with(key); });
    }
    defaults.insert(defaults.end(), given.begin(), given.end());
    return defaults;
  }

  std::vector<std::string> MasterDefaults() const {
    std::vector<std::string> defaults = {TextSetting("master.dir", dir_ / "master")};
    // Whoever moves the master most likely does so because another one has the usual ports.
    const auto moves = [](const std::string& setting) { return setting.starts_with("master.rpc_port="); };
    if (std::ranges::any_of(settings_, moves)) defaults.emplace_back("master.http_port=0");
    return defaults;
  }

  std::uint32_t CountWorkers() const {
    std::uint32_t present = 0;
    while (::access((dir_ / WorkerName(present)).c_str(), F_OK) == 0) ++present;
    if (worker_count_ == 0) return present == 0 ? kDefaultWorkers : present;
    if (worker_count_ < present) {
      Say(fmt::format("warning: starting {} of the {} workers in {}; what only the others hold cannot be read",
                      worker_count_, present, Quoted(dir_.native())));
    }
    return worker_count_;
  }

  // Ends with kCancelled at a signal, or with the failure of a daemon.
  Status Serve(const StopSignals& signals) {
    LocalDaemon& master = masters_.emplace_back(dir_, "master");
    RETURN_IF_ERROR(master.Start("croupier-master", Settings(MasterDefaults(), "worker.")));
    RETURN_IF_ERROR(AwaitReady(master, signals));
    const std::string address = Json::parse(master.ReadyFile()).at("rpc");

    for (std::uint32_t index = 0, count = CountWorkers(); index < count; ++index) {
      const std::vector<std::string> settings =
          Settings({TextSetting("worker.dirs", dir_ / WorkerName(index)), TextSetting("worker.masters", address),
                    "worker.rpc_port=0", "worker.data_port=0", "worker.http_port=0", "worker.memory=512MiB"},
                   "master.");
      RETURN_IF_ERROR(workers_.emplace_back(dir_, WorkerName(index)).Start("croupier-worker", settings));
    }
    for (LocalDaemon& worker : workers_) RETURN_IF_ERROR(AwaitReady(worker, signals));

    RETURN_IF_ERROR(Announce(address));
    while (true) RETURN_IF_ERROR(Watch(signals, 200ms));
  }

  Status Watch(const StopSignals& signals, Duration time) {
    if (signals.Wait(time)) return {Code::kCancelled, "interrupted"};
    for (std::list<LocalDaemon>* daemons : {&masters_, &workers_}) {
      for (LocalDaemon& daemon : *daemons) {
        if (!daemon.Running()) return daemon.ExitFailure();
      }
    }
    return {};
  }

  Status AwaitReady(const LocalDaemon& daemon, const StopSignals& signals) {
    const TimePoint deadline = std::chrono::steady_clock::now() + timeout_;
    while (!daemon.Ready()) {
      RETURN_IF_ERROR(Watch(signals, 10ms));
      if (std::chrono::steady_clock::now() > deadline) return daemon.Failure("did not start within the timeout");
    }
    return {};
  }

  Status Announce(const std::string& address) const {
    Say(fmt::format("a master and {} worker{} are running in {}; Ctrl-C stops them", workers_.size(),
                    workers_.size() == 1 ? "" : "s", Quoted(dir_.native())));
    // The quotes keep a shell from taking the brackets of an IPv6 address for a pattern.
    const std::string_view quote = address.starts_with('[') ? "'" : "";
    if (!json_) return Print(fmt::format("export CROUPIER_MASTER={1}{0}{1}\n", address, quote));
    Json workers = Json::array();
    for (const LocalDaemon& worker : workers_) workers.push_back(Json::parse(worker.ReadyFile()));
    return Print(Json{{"master", Json::parse(masters_.front().ReadyFile())}, {"workers", workers}}.dump() + "\n");
  }

  fs::path dir_;
  std::uint32_t worker_count_ = 0;  // Zero unless it is given.
  std::vector<std::string> settings_;
  std::chrono::milliseconds timeout_ = std::chrono::minutes(1);
  bool json_ = false;
  std::list<LocalDaemon> masters_;
  std::list<LocalDaemon> workers_;
};

}  // namespace

std::unique_ptr<Command> NewLocalCommand() { return std::make_unique<LocalCommand>(); }

}  // namespace croupier::cli
