#include "worker/admin_service.h"

#include "common/base/text.h"
#include "common/proto/admin.grpc.pb.h"
#include "common/rpc/grpc_status.h"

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
  explicit AdminService(profiler::Profiler& profiler) : profiler_(profiler) {}

  grpc::Status StartProfile(Context* context, const v1::StartProfileRequest* request,
                            v1::ProfilerStatus* reply) override {
    const Status started = profiler_.Start(request->options());
    return started.ok() ? GetProfilerStatus(context, nullptr, reply) : ToGrpc(started);
  }

  grpc::Status StopProfile(Context*, const v1::StopProfileRequest*, v1::ProfileList* reply) override {
    const auto run = profiler_.Stop();
    if (!run.ok()) return ToGrpc(run.status());
    Describe(run->files, *reply);
    reply->set_evicted(run->evicted);
    reply->set_problem(Escaped(run->problem.message()));
    return {};
  }

  grpc::Status GetProfilerStatus(Context*, const v1::GetProfilerStatusRequest*, v1::ProfilerStatus* reply) override {
    const profiler::Profiler::State state = profiler_.state();
    reply->set_enabled(state.enabled);
    reply->set_running(state.running);
    reply->set_options(Escaped(state.options));
    reply->set_elapsed_ms(state.elapsed / std::chrono::milliseconds(1));
    reply->set_local_dir(Escaped(state.local_dir.native()));
    reply->set_problem(Escaped(state.problem.message()));
    return {};
  }

  grpc::Status ListProfiles(Context*, const v1::ListProfilesRequest*, v1::ProfileList* reply) override {
    Describe(profiler_.shelf().List(), *reply);
    return {};
  }

  grpc::Status GetProfile(Context*, const v1::GetProfileRequest* request, v1::ProfileContent* reply) override {
    auto content = profiler_.shelf().Read(request->name());
    if (content.ok()) reply->set_pprof(std::move(*content));
    return ToGrpc(content.status());
  }

 private:
  profiler::Profiler& profiler_;
};

}  // namespace

std::shared_ptr<grpc::Service> NewAdminService(profiler::Profiler& profiler) {
  return std::make_shared<AdminService>(profiler);
}

}  // namespace croupier::worker
