#include "common/rpc/channel.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "common/base/text.h"
#include "common/rpc/limits.h"

namespace croupier {

std::shared_ptr<grpc::Channel> NewChannel(const std::string& address, const TlsSource& tls) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 400);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kRpcKeepaliveMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kRpcKeepaliveMs);
  arguments.SetMaxReceiveMessageSize(kMaxRpcMessageSize);
  auto credentials = grpc::InsecureChannelCredentials();
  if (tls) {
    const auto files = tls->Get();
    credentials = grpc::SslCredentials({files->ca, files->certificate.empty() ? "" : files->key, files->certificate});
  }
  // Without the scheme, a host named "unix" would be taken for one.
  return grpc::CreateCustomChannel("dns:///" + address, credentials, arguments);
}

void AddToken(grpc::ClientContext& context, const std::string& token) {
  if (!token.empty()) context.AddMetadata(kTokenHeader, token);
}

// gRPC puts the system's reason last, after its own layers.
std::string ReasonOf(const grpc::Status& status) {
  if (status.error_code() == grpc::DEADLINE_EXCEEDED) return "no reply";
  const std::string& message = status.error_message();
  const std::size_t colon = message.rfind(": ");
  return Escaped(colon == std::string::npos ? message : message.substr(colon + 2));
}

}  // namespace croupier
