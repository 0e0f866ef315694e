#include "master/service.h"

#include "common/proto/convert.h"
#include "common/proto/master.grpc.pb.h"
#include "common/rpc/grpc_status.h"
#include "common/rpc/limits.h"
#include "common/rpc/server.h"

namespace croupier::master {
namespace {

using Context = grpc::ServerContext;

// A call that users may make must name an application, or be one that shows each user only their own.
template <typename Request>
Status CheckOwner(const StateMachine& machine, const std::string& user, const Request& request) {
  if constexpr (requires { request.application(); }) return machine.CheckOwner(user, request.application());
  if constexpr (requires { request.application_key(); }) return machine.CheckOwner(user, request.application_key());
  if constexpr (requires { request.key(); }) return machine.CheckOwner(user, request.key());
  return std::is_same_v<Request, v1::GetStatusRequest> ? Status() : Status(Code::kDenied, "this is not for users");
}

class Service final : public v1::Master::Service {
 public:
  Service(DurableState& state, Latencies& latencies, Gate gate, std::function<std::string()> leader)
      : state_(state), latencies_(latencies), gate_(std::move(gate)), leader_(std::move(leader)) {}

  grpc::Status CreateShuffle(Context* context, const v1::CreateShuffleRequest* request,
                             v1::ShuffleReply* reply) override {
    return Serve(__func__, &StateMachine::CreateShuffle, *context, *request, reply);
  }

  grpc::Status OpenShuffle(Context* context, const v1::OpenShuffleRequest* request, v1::ShuffleReply* reply) override {
    return Serve(__func__, &StateMachine::OpenShuffle, *context, *request, reply);
  }

  grpc::Status DeleteShuffle(Context* context, const v1::DeleteShuffleRequest* request,
                             v1::DeleteReply* reply) override {
    return Serve(__func__, &StateMachine::DeleteShuffle, *context, *request, reply);
  }

  grpc::Status DeleteApplication(Context* context, const v1::DeleteApplicationRequest* request,
                                 v1::DeleteReply* reply) override {
    return Serve(__func__, &StateMachine::DeleteApplication, *context, *request, reply);
  }

  grpc::Status RenewLease(Context* context, const v1::RenewLeaseRequest* request, v1::Lease* reply) override {
    return Serve(__func__, &StateMachine::RenewLease, *context, *request, reply);
  }

  grpc::Status GetPlacement(Context* context, const v1::GetPlacementRequest* request,
                            v1::PlacementUpdate* reply) override {
    return Serve(__func__, &StateMachine::GetPlacement, *context, *request, reply);
  }

  grpc::Status MoveSlot(Context* context, const v1::MoveSlotRequest* request, v1::PlacementUpdate* reply) override {
    return Serve(__func__, &StateMachine::MoveSlot, *context, *request, reply);
  }

  grpc::Status Commit(Context* context, const v1::CommitRequest* request, v1::CommitReply* reply) override {
    return Serve(__func__, &StateMachine::Commit, *context, *request, reply);
  }

  grpc::Status Locate(Context* context, const v1::LocateRequest* request, v1::LocateReply* reply) override {
    return Serve(__func__, &StateMachine::Locate, *context, *request, reply);
  }

  grpc::Status ReportLost(Context* context, const v1::ReportLostRequest* request, v1::ReportLostReply* reply) override {
    return Serve(__func__, &StateMachine::ReportLost, *context, *request, reply);
  }

  grpc::Status Heartbeat(Context* context, const v1::HeartbeatRequest* request, v1::HeartbeatReply* reply) override {
    return Serve(__func__, &StateMachine::Heartbeat, *context, *request, reply);
  }

  grpc::Status GetStatus(Context* context, const v1::GetStatusRequest* request, v1::ClusterStatus* reply) override {
    return Serve(__func__, &StateMachine::GetStatus, *context, *request, reply);
  }

  grpc::Status Drain(Context* context, const v1::DrainRequest* request, v1::DrainReply* reply) override {
    return Serve(__func__, &StateMachine::Drain, *context, *request, reply);
  }

  grpc::Status SetQuota(Context* context, const v1::SetQuotaRequest* request, v1::SetQuotaReply* reply) override {
    return Serve(__func__, &StateMachine::SetQuota, *context, *request, reply);
  }

 private:
  template <typename Request, typename Reply>
  grpc::Status Serve(const char* method, Result<Reply> (StateMachine::*call)(const Request&), Context& context,
                     const Request& request, Reply* reply) {
    // The caller has given up, and may have gone on to something that this call would disturb.
    if (std::chrono::system_clock::now() > context.deadline()) return {grpc::DEADLINE_EXCEEDED, "no reply"};
    const Result<Caller> caller = gate_.Admit(method, TokenOf(context));
    if (!caller.ok()) return ToGrpc(caller.status());

    const TimePoint began = std::chrono::steady_clock::now();
    Result<Reply> answer = state_.Call<Request>(call, InNameOf(*caller, request), [&](const StateMachine& machine) {
      return caller->is_user() ? CheckOwner(machine, caller->user, request) : Status();
    });
    latencies_.Observe(std::chrono::steady_clock::now() - began);
    if (answer.status().code() == Code::kUnavailable && !state_.Health().ok())
      context.AddTrailingMetadata(kLeaderHeader, leader_());
    if (!answer.ok()) return ToGrpc(answer.status());

    *reply = *std::move(answer);
    if constexpr (std::is_same_v<Reply, v1::ShuffleReply>) Grant(*caller, reply->key(), reply->mutable_placement());
    if constexpr (std::is_same_v<Reply, v1::LocateReply>) Grant(*caller, request.key(), reply->mutable_placement());
    if constexpr (std::is_same_v<Reply, v1::PlacementUpdate>) Grant(*caller, request.key(), reply);
    if constexpr (std::is_same_v<Reply, v1::ClusterStatus>) reply->set_leader(leader_());
    return grpc::Status::OK;
  }

  template <typename Request>
  static const Request& InNameOf(const Caller&, const Request& request) {
    return request;
  }
  static v1::CreateShuffleRequest InNameOf(const Caller& caller, v1::CreateShuffleRequest request) {
    request.set_user(caller.user);
    return request;
  }
  static v1::GetStatusRequest InNameOf(const Caller& caller, v1::GetStatusRequest request) {
    if (caller.is_user()) request.set_user(caller.user);
    return request;
  }

  void Grant(const Caller& caller, const v1::ShuffleKey& key, v1::PlacementUpdate* placement) const {
    placement->set_grant(gate_.Grant(caller, FromProto(key)));
  }

  DurableState& state_;
  Latencies& latencies_;
  const Gate gate_;
  const std::function<std::string()> leader_;
};

}  // namespace

std::shared_ptr<grpc::Service> NewService(DurableState& state, Latencies& latencies, const Gate& gate,
                                          std::function<std::string()> leader) {
  return std::make_shared<Service>(state, latencies, gate, std::move(leader));
}

}  // namespace croupier::master
