// Drives a real master with simulated workers, and commits every map of one shuffle. Prints JSON.
//
// Usage: master_load MASTER WORKERS MAPS PARTITIONS

#include <absl/synchronization/mutex.h>
#include <fmt/core.h>

#include <thread>

#include "common/base/bytes.h"
#include "common/base/sleep.h"
#include "common/proto/master.grpc.pb.h"
#include "common/rpc/channel.h"
#include "common/rpc/master_client.h"

namespace croupier {
namespace {

constexpr std::uint32_t kCallsInFlight = 96;
const CallOptions kPatient{.timeout = std::chrono::minutes(1), .retry_unavailable = true};

TimePoint Now() { return std::chrono::steady_clock::now(); }

using Stub = v1::Master::Stub;

// One thread keeps many calls in flight, so that most of the machine is left to the master.
template <typename Request, typename Reply>
void CallMany(Stub& stub,
              std::unique_ptr<grpc::ClientAsyncResponseReader<Reply>> (Stub::*method)(grpc::ClientContext*,
                                                                                      const Request&,
                                                                                      grpc::CompletionQueue*),
              std::uint32_t count, const std::function<void(std::uint32_t, Request&)>& fill) {
  struct Call {
    grpc::ClientContext context;
    Reply reply;
    grpc::Status status;
  };
  grpc::CompletionQueue queue;
  for (std::uint32_t sent = 0, answered = 0; answered < count; ++answered) {
    for (; sent < std::min(count, answered + kCallsInFlight); ++sent) {
      Request request;
      fill(sent, request);
      auto* call = new Call;
      (stub.*method)(&call->context, request, &queue)->Finish(&call->reply, &call->status, call);
    }
    void* tag = nullptr;
    bool finished = false;
    CROUPIER_CHECK(queue.Next(&tag, &finished) && std::unique_ptr<Call>(static_cast<Call*>(tag))->status.ok());
  }
}

void Beat(Stub& stub, std::uint32_t workers, const v1::ShuffleKey& held) {
  CallMany<v1::HeartbeatRequest>(
      stub, &Stub::AsyncHeartbeat, workers, [&](std::uint32_t index, v1::HeartbeatRequest& beat) {
        beat.mutable_worker()->set_id(index + 1);
        beat.mutable_worker()->set_data_address(fmt::format("worker-{}.invalid:9095", index));
        beat.mutable_worker()->add_disks()->set_free_bytes(1000 * kGiB);
        if (held.serial() != 0) *beat.add_held() = held;
      });
}

void Run(const std::string& address, std::uint32_t workers, std::uint32_t maps, std::uint32_t partitions) {
  const auto master = *MasterClient::Create({address});
  CROUPIER_CHECK(master->GetStatus({}, kPatient).ok());
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  Stub stub(NewChannel(address));
  Beat(stub, workers, {});
  v1::CreateShuffleRequest create;
  create.set_application("load");
  create.mutable_shape()->set_maps(maps);
  create.mutable_shape()->set_partitions(partitions);
  create.mutable_shape()->set_replicas(1);
  const v1::ShuffleReply shuffle = *master->CreateShuffle(create, kPatient);
  const std::jthread heartbeats([&](const std::stop_token& stop) {
    for (TimePoint due = Now(); SleepUnlessStopped(stop, due - Now()); due += std::chrono::seconds(1))
      Beat(stub, workers, shuffle.key());
  });

  const TimePoint began = Now();
  CallMany<v1::CommitRequest>(stub, &Stub::AsyncCommit, maps, [&](std::uint32_t map, v1::CommitRequest& commit) {
    *commit.mutable_key() = shuffle.key();
    commit.mutable_receipt()->set_map(map);
    commit.mutable_receipt()->set_attempt_uid(map + 1);
    commit.mutable_receipt()->set_placement_version(shuffle.placement().slots_size());
    commit.mutable_receipt()->set_bytes(kGiB);
  });
  const std::chrono::duration<double> time = Now() - began;
  CROUPIER_CHECK(master->GetStatus({}, kPatient)->applications(0).shuffles(0).committed_maps() == maps);
  fmt::print("{{\"commits_per_second\": {}}}\n", maps / time.count());
}

}  // namespace
}  // namespace croupier

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  croupier::Run(argv[1], std::stoul(argv[2]), std::stoul(argv[3]), std::stoul(argv[4]));
}
