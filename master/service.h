// The master's gRPC service. It only passes calls on.
#pragma once

#include <memory>

#include "common/daemon/metrics.h"
#include "master/durable_state.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace croupier::master {

// `state` must outlive it. Shared only so that holders need no gRPC header.
std::shared_ptr<grpc::Service> NewService(DurableState& state, Latencies* latencies = nullptr);

}  // namespace croupier::master
