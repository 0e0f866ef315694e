#include "common/rpc/master_client.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <functional>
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
constexpr Duration kLongestCall = 24h * 3'650;  // Keeps deadlines from overflowing.

TimePoint Now() { return std::chrono::steady_clock::now(); }

std::shared_ptr<Stub> NewStub(const std::string& address) { return v1::Master::NewStub(NewChannel(address)); }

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
  explicit Channels(const std::vector<std::string>& addresses) : addresses_(addresses) {
    for (const std::string& address : addresses) stubs_.push_back(NewStub(address));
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

  Status Repeat(const Send& send, const CallOptions& options) {
    const TimePoint deadline = Now() + std::min(options.timeout, kLongestCall);
    const std::size_t masters = addresses_.size();
    Duration patience = std::min<Duration>(kFirstPatience, options.timeout / static_cast<int>(masters));
    Duration pause = kFirstPause;
    std::vector<std::string> reasons(masters);
    Status refusal;
    std::size_t index = preferred_;
    for (std::size_t tries = 1; !options.stop.stop_requested(); ++tries, index = (index + 1) % masters) {
      const Duration left = deadline - Now();
      const grpc::Status status = Try(index, send, masters == 1 ? left : std::min(left, patience), options.stop);
      const bool cut_short = status.error_code() == grpc::DEADLINE_EXCEEDED;
      if (IsAnswer(status)) {
        preferred_ = index;
        refusal = FromGrpc(status);
        if (refusal.code() != Code::kUnavailable || !options.retry_unavailable) return refusal;
      } else if (status.error_code() == grpc::UNIMPLEMENTED) {
        return {Code::kInvalid, fmt::format("{} is not the RPC port of a master that knows this call; check the "
                                            "address against master.rpc_port",
                                            addresses_[index])};
      } else {
        // A last try that ran into the deadline says less than the one before it.
        if (!cut_short || reasons[index].empty()) reasons[index] = ReasonOf(status);
        if (!cut_short && masters == 1) refusal = {};
        if (cut_short && patience < left) patience *= 2;
      }
      if (tries % masters == 0) {
        Pause(pause, deadline, options.stop);
        pause = std::min(2 * pause, kLongestPause);
      }
      if (Now() >= deadline && !options.stop.stop_requested()) return refusal.ok() ? Unreachable(reasons) : refusal;
    }
    return {Code::kCancelled, fmt::format("the call to the master at {} was cancelled", addresses_[index])};
  }

  grpc::Status Try(std::size_t index, const Send& send, Duration patience, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Stub> stub = stubs_[index];
    lock.unlock();

    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + patience);
    const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
    grpc::Status status = send(*stub, context);

    // A failed channel refuses calls until it has reconnected, for which nothing polls between calls, and it keeps a
    // stale answer from DNS. A new one does neither.
    if (status.error_code() == grpc::UNAVAILABLE && !IsAnswer(status)) {
      lock.lock();
      if (stubs_[index] == stub) stubs_[index] = NewStub(addresses_[index]);
      lock.unlock();
    }
    return status;
  }

  Status Unreachable(const std::vector<std::string>& reasons) const {
    std::string tried;
    for (std::size_t i = 0; i < reasons.size(); ++i) {
      if (reasons[i].empty()) continue;
      tried += fmt::format("{}{} ({})", tried.empty() ? "" : " or ", addresses_[i], reasons[i]);
    }
    return {Code::kTimeout, fmt::format("cannot reach the master at {}; check that it runs there", tried)};
  }

  const std::vector<std::string> addresses_;
  std::atomic<std::size_t> preferred_ = 0;  // The one that answered last.
  std::mutex mutex_;
  std::vector<std::shared_ptr<Stub>> stubs_;
};

Result<std::unique_ptr<MasterClient>> MasterClient::Create(const std::vector<std::string>& addresses) {
  if (addresses.empty()) return Status(Code::kInvalid, "no master is named; give one as HOST:PORT");
  std::vector<std::string> checked;
  for (const std::string& address : addresses) {
    const Result<HostPort> parsed = ParseHostPort(address);
    if (!parsed.ok()) return parsed.status().WithContext("master");
    checked.push_back(parsed->ToString());
  }
  return std::unique_ptr<MasterClient>(new MasterClient(std::make_unique<Channels>(checked)));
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

Result<v1::ClusterStatus> MasterClient::GetStatus(const v1::GetStatusRequest& request, const CallOptions& options) {
  return channels_->Call(&Stub::GetStatus, request, options);
}

}  // namespace croupier
