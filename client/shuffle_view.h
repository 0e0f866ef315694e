// What a client knows of one shuffle: its placement, its workers and its ledger.
//
// Thread-safe. All tasks of the client share it and share its calls to the master, or maps x partitions lookups would
// flood that.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "client/session.h"
#include "common/model/ledger.h"

namespace croupier::client {

struct WorkerInfo {
  WorkerId id{};
  std::string address;
  bool lost = false;
  Duration silent{};

  // Whether it has missed several heartbeats.
  bool away() const { return lost || silent > std::chrono::seconds(3); }
  std::string ToString() const;
};

// A committed attempt that a read takes.
struct Source {
  MapIndex map = 0;
  ReceiptId receipt = 0;
  AttemptUid uid{};
};

struct Sources {
  std::vector<Source> list;  // In map order.
  std::uint64_t generation = 0;
};

struct NamedAttempt {
  MapIndex map = 0;
  std::uint64_t id = 0;
};

using PartitionSizes = std::multimap<std::uint64_t, Partition>;

class ShuffleView {
 public:
  ShuffleView(std::shared_ptr<Session> session, std::uint64_t id, ShuffleKey key, v1::Shape shape);

  Session& session() const { return *session_; }
  const std::string& name() const { return name_; }  // "application/id"
  ShuffleKey key() const { return key_; }
  const v1::Shape& shape() const { return shape_; }
  Status Delete();

  Status Learn(const v1::PlacementUpdate& update);
  // Adds the token and the grant that a worker will ask for.
  void Sign(v1::Request& request) const;
  // Makes the next reader ask the master.
  void Distrust();
  // Asks the master for news of the slots and workers, unless that was just done. Waits briefly, and may learn nothing.
  Status Glance(const std::stop_token& stop);

  Slot slot(SlotId id) const;
  WorkerInfo worker(WorkerId id) const;
  bool Superseded(SlotId id) const;
  // The slots without successors that hold some of `partitions`.
  std::vector<SlotId> CurrentSlots(Range partitions) const;

  // Gives the slot successors. Waits briefly.
  Status Move(SlotId id, std::span<const WorkerId> failed, const std::stop_token& stop);
  // True if the master chose the attempt.
  Result<bool> Commit(Attempt attempt, std::uint64_t bytes, std::span<const UsedSlot> used,
                      const PartitionSizes& largest, const std::stop_token& stop);

  // The master's choices. Waits for maps that have not committed, for as long as others keep committing.
  Result<Sources> Chosen(Range maps, std::optional<std::uint64_t> generation, const std::stop_token& stop);
  // `attempts` are in map order.
  Result<Sources> Named(std::span<const NamedAttempt> attempts, const std::stop_token& stop);
  // For each source, a bit for each of the slot's workers that confirmed it; 0 if it did not use the slot.
  std::vector<std::uint8_t> Confirmers(SlotId id, std::span<const Source> sources) const;
  Status ReportLost(std::span<const Source> sources, const std::stop_token& stop);

 private:
  using Lock = std::unique_lock<std::mutex>;

  Status LearnLocked(const v1::PlacementUpdate& update);
  // Returns once the ledger is as new as it was at `since`.
  Status Refresh(Lock& lock, TimePoint since, Duration timeout, const std::stop_token& stop);
  Status Locate(Lock& lock, const CallOptions& options);
  Sources Describe(std::span<const ReceiptId> receipts) const;
  Duration brief() const { return std::min<Duration>(session_->timeout() / 4, std::chrono::seconds(1)); }

  const std::shared_ptr<Session> session_;
  const std::string name_;
  const ShuffleKey key_;
  const v1::Shape shape_;

  mutable std::mutex mutex_;
  Placement placement_;
  Ledger ledger_;
  std::string grant_;
  std::map<WorkerId, WorkerInfo> workers_;
  TimePoint glanced_at_;
  TimePoint refreshed_at_;  // When the last successful refresh began.
  TimePoint distrusted_at_;
  TimePoint doubted_at_;  // When a reader last asked whether complete choices still hold.
  bool refreshing_ = false;
  std::condition_variable_any refreshed_;
};

}  // namespace croupier::client
