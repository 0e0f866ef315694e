// A gRPC channel as every Croupier program makes it: straight to one address, with no retries of gRPC's own.
#pragma once

#include <grpcpp/client_context.h>

#include <grpcpp/channel.h>

#include <memory>
#include <string>

#include "common/rpc/limits.h"
#include "common/security/tls.h"

namespace croupier {

// With `tls`, it verifies that the certificate is for the address's host.
std::shared_ptr<grpc::Channel> NewChannel(const std::string& address, const TlsSource& tls = nullptr);

// Has the call carry `token`, unless that is empty.
void AddToken(grpc::ClientContext& context, const std::string& token);

// Why a call got no answer, in a few words.
std::string ReasonOf(const grpc::Status& status);

}  // namespace croupier
