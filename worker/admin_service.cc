#include "worker/admin_service.h"

#include "common/proto/admin.grpc.pb.h"

namespace croupier::worker {
namespace {

class AdminService final : public v1::WorkerAdmin::Service {
 public:
  explicit AdminService(WorkerId worker) : worker_(worker) {}

  grpc::Status Identify(grpc::ServerContext*, const v1::IdentifyRequest*, v1::Identity* reply) override {
    reply->set_worker(static_cast<std::uint64_t>(worker_));
    reply->set_version(CROUPIER_VERSION);
    return {};
  }

 private:
  const WorkerId worker_;
};

}  // namespace

std::shared_ptr<grpc::Service> NewAdminService(WorkerId worker) { return std::make_shared<AdminService>(worker); }

}  // namespace croupier::worker
