// The master's gRPC service. It has the gate check each call, and passes it on.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/daemon/metrics.h"
#include "common/security/gate.h"
#include "master/durable_state.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace croupier::master {

// The references must outlive it. `leader` gives the leading master's address, or nothing if none is known.
// The result is shared only so that holders need no gRPC header.
std::shared_ptr<grpc::Service> NewService(DurableState& state, Latencies& latencies, const Gate& gate,
                                          std::function<std::string()> leader);

}  // namespace croupier::master
