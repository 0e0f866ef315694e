#include "client/cli/workers.h"

#include <atomic>
#include <thread>

#include "client/cli/options.h"
#include "client/cli/output.h"
#include "common/rpc/master_client.h"

namespace croupier::cli {

std::vector<Option> WorkerChoice::After(std::vector<Option> options) {
  options.push_back({"--worker", "ID", "One worker, as `croupier status` names it (default: all)", WorkerSetter(only)});
  return connection.After(std::move(options));
}

Result<std::vector<Worker>> WorkerChoice::Find() const {
  ASSIGN_OR_RETURN(const auto master, connection.OpenMaster());
  ASSIGN_OR_RETURN(const v1::ClusterStatus cluster, master->GetStatus({}, {.timeout = connection.timeout}));
  ASSIGN_OR_RETURN(const Credentials credentials, connection.OpenCredentials());
  std::vector<Worker> workers;
  for (const v1::WorkerStatus& worker : cluster.workers()) {
    const WorkerId id{worker.report().id()};
    if (only ? id != *only : worker.state() == v1::LOST) continue;
    workers.push_back({ToString(id), AdminClient(worker.report().rpc_address(), connection.timeout, credentials)});
  }
  if (!workers.empty()) return workers;
  return Status(Code::kNotFound,
                (only ? "there is no worker " + ToString(*only) : "no worker is live") + "; see `croupier status`");
}

Status ForEach(const std::vector<Worker>& workers, const std::function<Status(std::size_t)>& action) {
  constexpr std::size_t kAtOnce = 32;
  std::vector<Status> outcomes(workers.size());
  std::atomic<std::size_t> next = 0;
  std::vector<std::jthread> threads(std::min(workers.size(), kAtOnce));
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (std::size_t i = next++; i < workers.size(); i = next++) outcomes[i] = action(i).WithContext(workers[i].id);
    });
  }
  threads.clear();
  Status last;
  for (Status& outcome : outcomes) {
    if (outcome.ok()) continue;
    if (!last.ok()) Say(last.message());
    last = std::move(outcome);
  }
  return last;
}

}  // namespace croupier::cli
