// A gRPC channel as every Croupier program makes it: straight to one address, with no retries of gRPC's own.
#pragma once

#include <grpcpp/channel.h>

#include <memory>
#include <string>

namespace croupier {

std::shared_ptr<grpc::Channel> NewChannel(const std::string& address);

// Why a call got no answer, in a few words.
std::string ReasonOf(const grpc::Status& status);

}  // namespace croupier
