// How a command reaches a cluster, and how the client library's errors come back.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "client/cli/command.h"
#include "common/net/address.h"
#include "common/security/credentials.h"
#include "croupier/croupier.hpp"

namespace croupier {
class MasterClient;
}

namespace croupier::cli {

struct Connection {
  std::vector<HostPort> masters = {{"127.0.0.1", 9097}};
  std::chrono::milliseconds timeout = std::chrono::minutes(1);
  std::string token_file;
  std::string tls_ca_file;
  std::string worker_tags;

  // A command's own options, and then those that set this object.
  std::vector<Option> After(std::vector<Option> options);
  // For a command that needs no cluster, so that a script can give the same options to all.
  std::vector<Option> IgnoredAfter(std::vector<Option> options);

  Option TagsOption();  // For a command that creates shuffles.

  Result<Credentials> OpenCredentials() const;
  Client Open(const std::string& application) const;
  Result<std::unique_ptr<MasterClient>> OpenMaster() const;
};

// For lost data, the message ends with a line that lists every map to run again.
Status ToStatus(const Error& error);

}  // namespace croupier::cli
