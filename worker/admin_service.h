// The worker's gRPC service. admin.proto says what each call means.
#pragma once

#include <memory>

#include "common/security/gate.h"
#include "profiler/profiler.h"

namespace grpc {
class Service;
}

namespace croupier::worker {

std::shared_ptr<grpc::Service> NewAdminService(profiler::Profiler& profiler, const Gate& gate);

}  // namespace croupier::worker
