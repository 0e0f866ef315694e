#include "common/rpc/master_client.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>

#include "common/base/ids.h"
#include "common/base/text.h"
#include "common/net/address.h"
#include "common/proto/master.grpc.pb.h"
#include "common/rpc/channel.h"
#include "common/rpc/grpc_status.h"
#include "common/rpc/limits.h"

namespace croupier {
namespace {

using namespace std::chrono_literals;
using Stub = v1::Master::Stub;

constexpr Duration kFirstPause = 10ms;
constexpr Duration kLongestPause = 250ms;
constexpr Duration kFirstPatience = 2s;         // With a silent master, if there are others to try.
constexpr std::size_t kMaxMasters = 32;         // With those that others named.
constexpr Duration kLongestCall = 24h * 3'650;  // Keeps deadlines from overflowing.

TimePoint Now() { return std::chrono::steady_clock::now(); }

// Sleeps for between half of `pause` and all of it, so that callers who failed together do not return together.
void Pause(Duration pause, TimePoint deadline, const std::stop_token& stop) {
  const Duration half = pause / 2;
  const Duration jitter(RandomId() % static_cast<std::uint64_t>(half.count()));
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, stop, std::min(deadline, Now() + half + jitter), [] { return false; });
}

}  // namespace

class MasterClient::Channels {
 public:
  Channels(const std::vector<std::string>& addresses, Credentials credentials) : credentials_(std::move(credentials)) {
    for (const std::string& address : addresses) masters_.push_back({address});
  }

  template <typename Request, typename Reply>
  Result<Reply> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Reply*), const Request& request,
                     const CallOptions& options) {
    if (request.ByteSizeLong() > kMaxRpcMessageSize) {
      return Status(Code::kInvalid, fmt::format("a request to the master has {} bytes; the limit is {}",
                                                request.ByteSizeLong(), kMaxRpcMessageSize));
    }
    Reply reply;
    RETURN_IF_ERROR(Repeat(
        [&](Stub& stub, grpc::ClientContext& context) { return (stub.*method)(&context, request, &reply); }, options));
    return reply;
  }

 private:
  using Send = std::function<grpc::Status(Stub&, grpc::ClientContext&)>;

  struct Master {
    std::string address;
    std::shared_ptr<Stub> stub;
  };

  // What one call has seen of one master.
  struct Experience {
    std::string reason;
    int silences = 0;
  };

  struct Outcome {
    grpc::Status status;
    std::optional<std::string> leader;  // From a master that does not lead.
  };

  Status Repeat(const Send& send, const CallOptions& options) {
    const TimePoint deadline = Now() + std::min(options.timeout, kLongestCall);
    Duration pause = kFirstPause;
    std::map<std::size_t, Experience> seen;
    Status refusal;
    std::size_t index = preferred_;
    for (std::size_t tries = 1; !options.stop.stop_requested(); ++tries) {
      const std::size_t masters = count();
      Experience& experience = seen[index];
      // A frozen leader is tried twice before the others have replaced it. A slow one gets ever longer after that.
      const Duration patience = std::min<Duration>(kFirstPatience, options.timeout / static_cast<int>(masters)) *
                                (1 << std::clamp(experience.silences - 1, 0, 10));
      const Duration left = deadline - Now();
      const auto [status, leader] = Try(index, send, masters == 1 ? left : std::min(left, patience), options.stop);
      const bool cut_short = status.error_code() == grpc::DEADLINE_EXCEEDED;
      if (IsAnswer(status) && !leader) {
        refusal = FromGrpc(status);
        if (refusal.code() != Code::kUnavailable || !options.retry_unavailable) return refusal;
      } else if (status.error_code() == grpc::UNIMPLEMENTED) {
        return {Code::kInvalid, fmt::format("{} is not the RPC port of a master that knows this call; check the "
                                            "address against master.rpc_port",
                                            AddressOf(index))};
      } else {
        // A last try that ran into the deadline says less than the one before it.
        if (!cut_short || experience.reason.empty())
          experience.reason = leader ? FromGrpc(status).message() : ReasonOf(status);
        if (!cut_short && masters == 1) refusal = {};
        experience.silences += cut_short ? 1 : 0;
        preferred_ = index = Next(index, leader.value_or(""));
      }
      if (tries % masters == 0) {
        Pause(pause, deadline, options.stop);
        pause = std::min(2 * pause, kLongestPause);
      }
      if (Now() >= deadline && !options.stop.stop_requested()) return refusal.ok() ? Unreachable(seen) : refusal;
    }
    return {Code::kCancelled, fmt::format("the call to the master at {} was cancelled", AddressOf(index))};
  }

  Outcome Try(std::size_t index, const Send& send, Duration patience, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (!masters_[index].stub)
      masters_[index].stub = v1::Master::NewStub(NewChannel(masters_[index].address, credentials_.tls));
    const std::shared_ptr<Stub> stub = masters_[index].stub;
    lock.unlock();

    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + patience);
    AddToken(context, credentials_.token());
    const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
    Outcome outcome{send(*stub, context)};
    if (outcome.status.error_code() != grpc::UNAVAILABLE) return outcome;

    const auto& trailers = context.GetServerTrailingMetadata();
    if (const auto found = trailers.find(kLeaderHeader); found != trailers.end())
      outcome.leader.emplace(found->second.data(), found->second.size());
    // A failed channel refuses calls until it has reconnected, for which nothing polls between calls, and it keeps a
    // stale answer from DNS and stale authorities. A new one does none of that.
    lock.lock();
    if (!IsAnswer(outcome.status) && masters_[index].stub == stub) masters_[index].stub.reset();
    return outcome;
  }

  // The given addresses are tried in turn all the same, since this caller may not reach the name that a leader gives.
  std::size_t Next(std::size_t index, const std::string& leader) {
    const std::lock_guard lock(mutex_);
    if (masters_.size() < kMaxMasters && ParseHostPort(leader).ok() &&
        std::ranges::count(masters_, leader, &Master::address) == 0) {
      masters_.push_back({leader});
    }
    return (index + 1) % masters_.size();
  }

  std::size_t count() const {
    const std::lock_guard lock(mutex_);
    return masters_.size();
  }

  std::string AddressOf(std::size_t index) const {
    const std::lock_guard lock(mutex_);
    return masters_[index].address;
  }

  Status Unreachable(const std::map<std::size_t, Experience>& seen) const {
    std::string tried;
    for (const auto& [index, experience] : seen) {
      tried += fmt::format("{}{} ({})", tried.empty() ? "" : " or ", AddressOf(index), experience.reason);
    }
    return {Code::kTimeout, fmt::format("cannot reach the master at {}; check that it runs there, {} TLS", tried,
                                        credentials_.tls ? "with" : "without")};
  }

  const Credentials credentials_;
  std::atomic<std::size_t> preferred_ = 0;  // The one that answered last, or the next to try.
  mutable std::mutex mutex_;
  std::vector<Master> masters_;  // It only grows.
};

Result<std::unique_ptr<MasterClient>> MasterClient::Create(const std::vector<std::string>& addresses,
                                                           Credentials credentials) {
  if (addresses.empty()) return Status(Code::kInvalid, "no master is named; give one as HOST:PORT");
  std::vector<std::string> checked;
  for (const std::string& address : addresses) {
    const Result<HostPort> parsed = ParseHostPort(address);
    if (!parsed.ok()) return parsed.status().WithContext("master");
    checked.push_back(parsed->ToString());
  }
  return std::unique_ptr<MasterClient>(new MasterClient(std::make_unique<Channels>(checked, std::move(credentials))));
}

MasterClient::MasterClient(std::unique_ptr<Channels> channels) : channels_(std::move(channels)) {}

MasterClient::~MasterClient() = default;

Result<v1::ShuffleReply> MasterClient::CreateShuffle(const v1::CreateShuffleRequest& request,
                                                     const CallOptions& options) {
  return channels_->Call(&Stub::CreateShuffle, request, options);
}

Result<v1::ShuffleReply> MasterClient::OpenShuffle(const v1::OpenShuffleRequest& request, const CallOptions& options) {
  return channels_->Call(&Stub::OpenShuffle, request, options);
}

Result<v1::DeleteReply> MasterClient::DeleteShuffle(const v1::DeleteShuffleRequest& request,
                                                    const CallOptions& options) {
  return channels_->Call(&Stub::DeleteShuffle, request, options);
}

Result<v1::DeleteReply> MasterClient::DeleteApplication(const v1::DeleteApplicationRequest& request,
                                                        const CallOptions& options) {
  return channels_->Call(&Stub::DeleteApplication, request, options);
}

Result<v1::Lease> MasterClient::RenewLease(const v1::RenewLeaseRequest& request, const CallOptions& options) {
  return channels_->Call(&Stub::RenewLease, request, options);
}

Result<v1::PlacementUpdate> MasterClient::GetPlacement(const v1::GetPlacementRequest& request,
                                                       const CallOptions& options) {
  return channels_->Call(&Stub::GetPlacement, request, options);
}

Result<v1::PlacementUpdate> MasterClient::MoveSlot(const v1::MoveSlotRequest& request, const CallOptions& options) {
  return channels_->Call(&Stub::MoveSlot, request, options);
}

Result<v1::CommitReply> MasterClient::Commit(const v1::CommitRequest& request, const CallOptions& options) {
  return channels_->Call(&Stub::Commit, request, options);
}

Result<v1::LocateReply> MasterClient::Locate(const v1::LocateRequest& request, const CallOptions& options) {
  return channels_->Call(&Stub::Locate, request, options);
}

Result<v1::ReportLostReply> MasterClient::ReportLost(const v1::ReportLostRequest& request, const CallOptions& options) {
  return channels_->Call(&Stub::ReportLost, request, options);
}

Result<v1::HeartbeatReply> MasterClient::Heartbeat(const v1::HeartbeatRequest& request, const CallOptions& options) {
  return channels_->Call(&Stub::Heartbeat, request, options);
}

Result<v1::DrainReply> MasterClient::Drain(const v1::DrainRequest& request, const CallOptions& options) {
  return channels_->Call(&Stub::Drain, request, options);
}

Result<v1::SetQuotaReply> MasterClient::SetQuota(const v1::SetQuotaRequest& request, const CallOptions& options) {
  return channels_->Call(&Stub::SetQuota, request, options);
}

Result<v1::ClusterStatus> MasterClient::GetStatus(const v1::GetStatusRequest& request, const CallOptions& options) {
  return channels_->Call(&Stub::GetStatus, request, options);
}

}  // namespace croupier
