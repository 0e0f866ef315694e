// Opens the sockets that servers accept on.
#pragma once

#include <cstdint>
#include <string_view>

#include "common/base/status.h"
#include "common/base/unique_fd.h"
#include "common/net/address.h"

namespace croupier {

struct Listener {
  UniqueFd fd;             // Bound, listening, blocking and close-on-exec.
  std::uint16_t port = 0;  // The one in use, also when 0 was asked for.
  bool ipv6 = false;       // The socket's family. A socket on :: takes IPv4 connections too.
};

// Port 0 means any free port. `setting` is the key that chose the port, such as "worker.data_port"; errors name it.
// A port in use is kConflict; a host that is not this machine's, or a privileged port, is kInvalid.
Result<Listener> Listen(const HostPort& address, std::string_view setting);

}  // namespace croupier
