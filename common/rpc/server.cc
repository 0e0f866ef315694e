#include "common/rpc/server.h"

#include <fmt/core.h>
#include <grpc/support/log.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <netdb.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <cerrno>
#include <system_error>

#include "common/base/text.h"
#include "common/base/unique_fd.h"
#include "common/rpc/limits.h"

namespace croupier {
namespace {

// A call holds a thread while it waits for the disk. Calls beyond these are refused, and their clients repeat them.
constexpr int kMaxThreads = 256;
constexpr int kMaxIdleThreads = 16;
constexpr auto kShutdownGrace = std::chrono::seconds(1);

void LogForGrpc(gpr_log_func_args* entry) { spdlog::debug("gRPC: {}", Escaped(entry->message)); }

// gRPC does not say why it cannot listen, and is content with any one of a name's addresses. So each is tried first.
Status CheckCanListen(const std::string& host, std::uint16_t port, std::string_view section) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found); error != 0) {
    return {Code::kInvalid, fmt::format("cannot resolve {}.host {}: {}", section, Quoted(host), ::gai_strerror(error))};
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> addresses(found, ::freeaddrinfo);

  bool usable = false;
  int error = 0;
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
    const UniqueFd probe(::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    if (probe && ::setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        ::bind(probe.get(), address->ai_addr, address->ai_addrlen) == 0) {
      usable = true;
    } else if (error = errno; error == EADDRINUSE) {
      return {Code::kInvalid, fmt::format("port {} on {} is in use; stop what uses it, or set {}.rpc_port to another",
                                          port, Escaped(host), section)};
    }
  }
  if (usable) return {};
  return {Code::kInvalid,
          fmt::format("cannot listen on port {} of {}: {}; change {}.{}", port, Escaped(host),
                      std::generic_category().message(error), section, error == EACCES ? "rpc_port" : "host")};
}

}  // namespace

Result<std::unique_ptr<RpcServer>> RpcServer::Start(const std::string& host, std::uint16_t port,
                                                    std::string_view section, grpc::Service& service) {
  RETURN_IF_ERROR(CheckCanListen(host, port, section));
  gpr_set_log_function(LogForGrpc);

  grpc::ServerBuilder builder;
  grpc::ResourceQuota quota;
  builder.SetResourceQuota(quota.SetMaxThreads(kMaxThreads));
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, kMaxIdleThreads);
  builder.SetMaxReceiveMessageSize(kMaxRpcMessageSize);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, kRpcKeepaliveMs / 2);
  builder.RegisterService(&service);

  const bool ipv6 = host.find(':') != std::string::npos;
  const std::string address = ipv6 ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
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
