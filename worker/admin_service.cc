#include "worker/admin_service.h"

#include "common/base/text.h"
#include "common/proto/admin.grpc.pb.h"
#include "common/rpc/grpc_status.h"
#include "common/rpc/server.h"

namespace croupier::worker {
namespace {

using Context = grpc::ServerContext;

void Describe(const std::vector<profiler::Shelf::Entry>& entries, v1::ProfileList& list) {
  for (const profiler::Shelf::Entry& entry : entries) {
    v1::ProfileList::File& file = *list.add_files();
    file.set_name(entry.name);
    file.set_bytes(entry.size.count);
  }
}

class AdminService final : public v1::WorkerAdmin::Service {
 public:
  AdminService(profiler::Profiler& profiler, Gate gate) : profiler_(profiler), gate_(std::move(gate)) {}

  grpc::Status StartProfile(Context* context, const v1::StartProfileRequest* request,
                            v1::ProfilerStatus* reply) override {
    return Serve(__func__, *context, [&] {
      RETURN_IF_ERROR(profiler_.Start(request->options()));
      return DescribeState(*reply);
    });
  }

  grpc::Status StopProfile(Context* context, const v1::StopProfileRequest*, v1::ProfileList* reply) override {
    return Serve(__func__, *context, [&]() -> Status {
      ASSIGN_OR_RETURN(const profiler::Profiler::Run run, profiler_.Stop());
      Describe(run.files, *reply);
      reply->set_evicted(run.evicted);
      reply->set_problem(Escaped(run.problem.message()));
      return {};
    });
  }

  grpc::Status GetProfilerStatus(Context* context, const v1::GetProfilerStatusRequest*,
                                 v1::ProfilerStatus* reply) override {
    return Serve(__func__, *context, [&] { return DescribeState(*reply); });
  }

  grpc::Status ListProfiles(Context* context, const v1::ListProfilesRequest*, v1::ProfileList* reply) override {
    return Serve(__func__, *context, [&] {
      Describe(profiler_.shelf().List(), *reply);
      return Status();
    });
  }

  grpc::Status GetProfile(Context* context, const v1::GetProfileRequest* request, v1::ProfileContent* reply) override {
    return Serve(__func__, *context, [&]() -> Status {
      ASSIGN_OR_RETURN(*reply->mutable_pprof(), profiler_.Read(request->name()));
      return {};
    });
  }

 private:
  grpc::Status Serve(const char* method, const Context& context, const std::function<Status()>& action) const {
    const Result<Caller> caller = gate_.Admit(method, TokenOf(context));
    return ToGrpc(caller.ok() ? action() : caller.status());
  }

  Status DescribeState(v1::ProfilerStatus& reply) const {
    const profiler::Profiler::State state = profiler_.state();
    reply.set_enabled(state.enabled);
    reply.set_running(state.running);
    reply.set_options(Escaped(state.options));
    reply.set_elapsed_ms(state.elapsed / std::chrono::milliseconds(1));
    reply.set_local_dir(Escaped(state.local_dir.native()));
    reply.set_problem(Escaped(state.problem.message()));
    return {};
  }

  profiler::Profiler& profiler_;
  const Gate gate_;
};

}  // namespace

std::shared_ptr<grpc::Service> NewAdminService(profiler::Profiler& profiler, const Gate& gate) {
  return std::make_shared<AdminService>(profiler, gate);
}

}  // namespace croupier::worker
