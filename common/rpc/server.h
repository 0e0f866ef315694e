// A gRPC server as every Croupier daemon runs it: one port that it does not share, with bounded threads and messages.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "common/base/status.h"
#include "common/security/tls.h"

namespace grpc {
class Server;
class ServerContext;
class Service;
}  // namespace grpc

namespace croupier {

// The token that a call carries, if any.
std::string_view TokenOf(const grpc::ServerContext& context);

class RpcServer {
 public:
  // Serves `service`, which must outlive the server. Port 0 means any free port. A failure names the setting to change:
  // `<section>.host` or `<section>.rpc_port`.
  static Result<std::unique_ptr<RpcServer>> Start(const std::string& host, std::uint16_t port, std::string_view section,
                                                  grpc::Service& service, const TlsSource& tls = nullptr);

  // Refuses new calls, and waits for those in progress.
  ~RpcServer();

  std::uint16_t port() const { return port_; }

 private:
  RpcServer(std::shared_ptr<void> credentials, std::unique_ptr<grpc::Server> server, std::uint16_t port);

  std::shared_ptr<void> credentials_;  // The server calls back into them.
  std::unique_ptr<grpc::Server> server_;
  std::uint16_t port_;
};

}  // namespace croupier
