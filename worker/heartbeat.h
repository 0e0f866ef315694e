// Keeps the master informed, and deletes what it says has ended. It never waits for a disk once it has registered.
#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "common/daemon/lifecycle.h"
#include "common/rpc/master_client.h"
#include "worker/storage/storage.h"

namespace croupier::worker {

class Heartbeat {
 public:
  using Reporter = std::function<v1::WorkerReport()>;

  // Returns once a master has registered the worker; kCancelled if the daemon is stopped first. A later refusal, as
  // from another cluster's master, is logged, and the worker goes on serving what it holds.
  static Result<std::unique_ptr<Heartbeat>> Start(const std::vector<HostPort>& masters, Storage& storage,
                                                  Reporter reporter, Lifecycle& lifecycle);
  // Tells the master that the worker is stopping, if one answers at once.
  ~Heartbeat();

 private:
  Heartbeat(std::unique_ptr<MasterClient> master, Storage& storage, Reporter reporter)
      : master_(std::move(master)), storage_(storage), reporter_(std::move(reporter)) {}

  v1::HeartbeatRequest Request() const;
  Status Beat(const std::stop_token& stop);
  void Run(const std::stop_token& stop);
  void LogChange(const Status& outcome);

  const std::unique_ptr<MasterClient> master_;
  Storage& storage_;
  const Reporter reporter_;
  Duration interval_ = std::chrono::milliseconds(200);
  Code last_outcome_ = Code::kOk;
  int unknown_ = 0;
  std::jthread thread_;
};

}  // namespace croupier::worker
