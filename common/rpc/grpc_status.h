// Between Status and grpc::Status. The exact code travels as a v1::Error in the details.
#pragma once

#include <grpcpp/support/status.h>

#include "common/base/status.h"

namespace croupier {

grpc::Status ToGrpc(const Status& status);
Status FromGrpc(const grpc::Status& status);

// Whether a Croupier service gave this status, rather than gRPC on the way to one or back.
bool IsAnswer(const grpc::Status& status);

}  // namespace croupier
