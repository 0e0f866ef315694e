// croupier drain and undrain

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "client/cli/connection.h"
#include "client/cli/options.h"
#include "client/cli/output.h"
#include "common/base/text.h"
#include "common/rpc/master_client.h"
#include "common/status/json.h"

namespace croupier::cli {
namespace {

class DrainCommand final : public Command {
 public:
  explicit DrainCommand(bool draining) : draining_(draining) {}

  Usage Describe() override {
    const Option id{"ID", "", "The worker, as `croupier status` names it", WorkerSetter(worker_), true};
    if (!draining_) return {"undrain", "Let a drained worker take new slots again", connection_.After({id})};
    const auto set_wait = [this](std::string_view) {
      wait_ = true;
      return Status();
    };
    return {"drain", "Stop placing on a worker, and show who still holds it",
            connection_.After({id,
                               {"--wait", "", "Return once it is safe to remove, however long that takes", set_wait},
                               JsonOption(json_)}),
            "Nothing is copied: the worker serves what it has until those shuffles end."};
  }

  Status Run() override {
    ASSIGN_OR_RETURN(const auto master, connection_.OpenMaster());
    const CallOptions options{.timeout = connection_.timeout, .retry_unavailable = true};
    v1::DrainRequest request;
    request.set_worker(static_cast<std::uint64_t>(worker_.value_or(WorkerId())));
    request.set_draining(draining_);
    RETURN_IF_ERROR(master->Drain(request, options).status());
    const std::string id = ToString(WorkerId{request.worker()});
    if (!draining_) return Print(id + " takes new slots\n");

    for (std::string said;; std::this_thread::sleep_for(std::chrono::milliseconds(500))) {
      ASSIGN_OR_RETURN(const v1::ClusterStatus cluster, master->GetStatus({}, options));
      ASSIGN_OR_RETURN(const std::vector<std::string> holders, Holders(cluster, request.worker()));
      std::string line =
          id + (holders.empty() ? " holds nothing, and is safe to remove" : " is draining, and still held by");
      for (const std::string& holder : holders) line += " " + Quoted(holder);
      if (holders.empty() || !wait_) {
        return Print(json_ ? Dump({{"worker", id}, {"safe_to_remove", holders.empty()}, {"applications", holders}})
                           : line + "\n");
      }
      if (std::exchange(said, line) != line) Say(line);
    }
  }

 private:
  static Result<std::vector<std::string>> Holders(const v1::ClusterStatus& cluster, std::uint64_t id) {
    for (const v1::WorkerStatus& worker : cluster.workers()) {
      if (worker.report().id() == id && !worker.draining())
        return Status(Code::kConflict, "the worker was undrained meanwhile");
    }
    std::vector<std::string> holders;
    for (const v1::ApplicationStatus& application : cluster.applications()) {
      const auto holds = [&](const v1::ShuffleStatus& shuffle) {
        return std::ranges::count(shuffle.workers(), id) > 0;
      };
      if (std::ranges::any_of(application.shuffles(), holds)) holders.push_back(application.id());
    }
    return holders;
  }

  const bool draining_;
  Connection connection_;
  std::optional<WorkerId> worker_;
  bool wait_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> NewDrainCommand() { return std::make_unique<DrainCommand>(true); }
std::unique_ptr<Command> NewUndrainCommand() { return std::make_unique<DrainCommand>(false); }

}  // namespace croupier::cli
