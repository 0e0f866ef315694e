#include "common/rpc/server.h"

#include <fmt/core.h>
#include <grpc/support/log.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "common/base/text.h"
#include "common/daemon/log.h"
#include "common/net/listener.h"
#include "common/rpc/limits.h"

namespace croupier {
namespace {

// A call holds a thread while it waits for the disk. Calls beyond these are refused, and their clients repeat them.
constexpr int kMaxThreads = 256;
constexpr int kMaxIdleThreads = 16;
constexpr auto kShutdownGrace = std::chrono::seconds(1);

void LogForGrpc(gpr_log_func_args* entry) { LogDebug("gRPC: {}", entry->message); }

}  // namespace

Result<std::unique_ptr<RpcServer>> RpcServer::Start(const std::string& host, std::uint16_t port,
                                                    std::string_view section, grpc::Service& service) {
  const HostPort wanted{host, port};
  // gRPC does not say why it cannot listen, so the port is tried first.
  RETURN_IF_ERROR(Status(Listen(wanted, fmt::format("{}.rpc_port", section)).status()));
  gpr_set_log_function(LogForGrpc);

  grpc::ServerBuilder builder;
  grpc::ResourceQuota quota;
  builder.SetResourceQuota(quota.SetMaxThreads(kMaxThreads));
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, kMaxIdleThreads);
  builder.SetMaxReceiveMessageSize(kMaxRpcMessageSize);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, kRpcKeepaliveMs / 2);
  builder.RegisterService(&service);

  const std::string address = wanted.ToString();
  int bound = 0;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &bound);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr || bound == 0) {
    return Status(Code::kIo,
                  fmt::format("cannot listen on {0}; check {1}.host and {1}.rpc_port", Escaped(address), section));
  }
  return std::unique_ptr<RpcServer>(new RpcServer(std::move(server), static_cast<std::uint16_t>(bound)));
}

RpcServer::RpcServer(std::unique_ptr<grpc::Server> server, std::uint16_t port)
    : server_(std::move(server)), port_(port) {}

RpcServer::~RpcServer() { server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace); }

}  // namespace croupier
