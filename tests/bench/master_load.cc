// Drives a real master with simulated workers, and commits every map of one shuffle. Prints JSON.
//
// Usage: master_load MASTERS WORKERS MAPS PARTITIONS

#include <fmt/core.h>

#include <atomic>
#include <thread>

#include "common/base/bytes.h"
#include "common/base/sleep.h"
#include "common/base/text.h"
#include "common/rpc/master_client.h"

namespace croupier {
namespace {

constexpr int kCommitters = 96;
constexpr int kHeartbeatThreads = 32;
const CallOptions kPatient{.timeout = std::chrono::minutes(1), .retry_unavailable = true};

TimePoint Now() { return std::chrono::steady_clock::now(); }

void InParallel(int threads, std::uint32_t count, const std::function<void(std::uint32_t)>& task) {
  std::atomic<std::uint32_t> next = 0;
  std::vector<std::jthread> running(threads);
  for (std::jthread& thread : running) {
    thread = std::jthread([&] {
      for (std::uint32_t index = next++; index < count; index = next++) task(index);
    });
  }
}

void Beat(MasterClient& master, std::uint32_t workers, const v1::ShuffleKey& held) {
  InParallel(kHeartbeatThreads, workers, [&](std::uint32_t index) {
    v1::HeartbeatRequest beat;
    beat.mutable_worker()->set_id(index + 1);
    beat.mutable_worker()->set_data_address(fmt::format("worker-{}.invalid:9095", index));
    beat.mutable_worker()->add_disks()->set_free_bytes(1000 * kGiB);
    if (held.serial() != 0) *beat.add_held() = held;
    *master.Heartbeat(beat, kPatient);
  });
}

void Run(const std::string& masters, std::uint32_t workers, std::uint32_t maps, std::uint32_t partitions) {
  const auto master = *MasterClient::Create(Split(masters, ','));
  Beat(*master, workers, {});
  v1::CreateShuffleRequest create;
  create.set_application("load");
  create.mutable_shape()->set_maps(maps);
  create.mutable_shape()->set_partitions(partitions);
  create.mutable_shape()->set_replicas(1);
  const v1::ShuffleReply shuffle = *master->CreateShuffle(create, kPatient);
  const std::jthread heartbeats([&](const std::stop_token& stop) {
    for (TimePoint due = Now(); SleepUnlessStopped(stop, due - Now()); due += std::chrono::seconds(1))
      Beat(*master, workers, shuffle.key());
  });

  const TimePoint began = Now();
  InParallel(kCommitters, maps, [&](std::uint32_t map) {
    v1::CommitRequest commit;
    *commit.mutable_key() = shuffle.key();
    commit.mutable_receipt()->set_map(map);
    commit.mutable_receipt()->set_attempt_uid(map + 1);
    commit.mutable_receipt()->set_placement_version(shuffle.placement().slots_size());
    commit.mutable_receipt()->set_bytes(kGiB);
    CROUPIER_CHECK(master->Commit(commit, kPatient)->chosen());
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
