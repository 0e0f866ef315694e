#include "master/service.h"

#include "common/proto/master.grpc.pb.h"
#include "common/rpc/grpc_status.h"

namespace croupier::master {
namespace {

using Context = grpc::ServerContext;

class Service final : public v1::Master::Service {
 public:
  explicit Service(DurableState& state, Latencies* latencies) : state_(state), latencies_(latencies) {}

  grpc::Status CreateShuffle(Context* context, const v1::CreateShuffleRequest* request,
                             v1::ShuffleReply* reply) override {
    return Serve(&StateMachine::CreateShuffle, *context, *request, reply);
  }

  grpc::Status OpenShuffle(Context* context, const v1::OpenShuffleRequest* request, v1::ShuffleReply* reply) override {
    return Serve(&StateMachine::OpenShuffle, *context, *request, reply);
  }

  grpc::Status DeleteShuffle(Context* context, const v1::DeleteShuffleRequest* request,
                             v1::DeleteReply* reply) override {
    return Serve(&StateMachine::DeleteShuffle, *context, *request, reply);
  }

  grpc::Status DeleteApplication(Context* context, const v1::DeleteApplicationRequest* request,
                                 v1::DeleteReply* reply) override {
    return Serve(&StateMachine::DeleteApplication, *context, *request, reply);
  }

  grpc::Status RenewLease(Context* context, const v1::RenewLeaseRequest* request, v1::Lease* reply) override {
    return Serve(&StateMachine::RenewLease, *context, *request, reply);
  }

  grpc::Status GetPlacement(Context* context, const v1::GetPlacementRequest* request,
                            v1::PlacementUpdate* reply) override {
    return Serve(&StateMachine::GetPlacement, *context, *request, reply);
  }

  grpc::Status MoveSlot(Context* context, const v1::MoveSlotRequest* request, v1::PlacementUpdate* reply) override {
    return Serve(&StateMachine::MoveSlot, *context, *request, reply);
  }

  grpc::Status Commit(Context* context, const v1::CommitRequest* request, v1::CommitReply* reply) override {
    return Serve(&StateMachine::Commit, *context, *request, reply);
  }

  grpc::Status Locate(Context* context, const v1::LocateRequest* request, v1::LocateReply* reply) override {
    return Serve(&StateMachine::Locate, *context, *request, reply);
  }

  grpc::Status ReportLost(Context* context, const v1::ReportLostRequest* request, v1::ReportLostReply* reply) override {
    return Serve(&StateMachine::ReportLost, *context, *request, reply);
  }

  grpc::Status Heartbeat(Context* context, const v1::HeartbeatRequest* request, v1::HeartbeatReply* reply) override {
    return Serve(&StateMachine::Heartbeat, *context, *request, reply);
  }

  grpc::Status GetStatus(Context* context, const v1::GetStatusRequest* request, v1::ClusterStatus* reply) override {
    return Serve(&StateMachine::GetStatus, *context, *request, reply);
  }

  grpc::Status Drain(Context* context, const v1::DrainRequest* request, v1::DrainReply* reply) override {
    return Serve(&StateMachine::Drain, *context, *request, reply);
  }

 private:
  template <typename Request, typename Reply>
  grpc::Status Serve(Result<Reply> (StateMachine::*call)(const Request&), const Context& context,
                     const Request& request, Reply* reply) {
    // The caller has given up, and may have gone on to something that this call would disturb.
    if (std::chrono::system_clock::now() > context.deadline()) return {grpc::DEADLINE_EXCEEDED, "no reply"};
    const TimePoint began = std::chrono::steady_clock::now();
    Result<Reply> answer = state_.Call(call, request);
    if (latencies_ != nullptr) latencies_->Observe(std::chrono::steady_clock::now() - began);
    if (!answer.ok()) return ToGrpc(answer.status());
    *reply = *std::move(answer);
    return grpc::Status::OK;
  }

  DurableState& state_;
  Latencies* const latencies_;
};

}  // namespace

std::shared_ptr<grpc::Service> NewService(DurableState& state, Latencies* latencies) {
  return std::make_shared<Service>(state, latencies);
}

}  // namespace croupier::master
