// The worker's gRPC service. admin.proto says what each call means.
#pragma once

#include <memory>

#include "common/base/ids.h"

namespace grpc {
class Service;
}

namespace croupier::worker {

std::shared_ptr<grpc::Service> NewAdminService(WorkerId worker);

}  // namespace croupier::worker
