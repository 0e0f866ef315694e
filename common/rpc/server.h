// A gRPC server as every Croupier daemon runs it: one port that it does not share, with bounded threads and messages.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "common/base/status.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace croupier {

class RpcServer {
 public:
  // Serves `service`, which must outlive the server. Port 0 means any free port. A failure names the setting to change:
  // `<section>.host` or `<section>.rpc_port`.
  static Result<std::unique_ptr<RpcServer>> Start(const std::string& host, std::uint16_t port, std::string_view section,
                                                  grpc::Service& service);

  // Refuses new calls, and waits for those in progress.
  ~RpcServer();

  std::uint16_t port() const { return port_; }

 private:
  RpcServer(std::unique_ptr<grpc::Server> server, std::uint16_t port);

  std::unique_ptr<grpc::Server> server_;
  std::uint16_t port_;
};

}  // namespace croupier
