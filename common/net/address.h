// Network addresses as people write them: "10.0.0.8:9097", "shuffle-1.example:9097" or "[::1]:9097".
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/status.h"

namespace croupier {

struct HostPort {
  std::string host;  // A name or a numeric address, never in brackets.
  std::uint16_t port = 0;

  std::string ToString() const;  // "host:port", with an IPv6 address in brackets.
  auto operator<=>(const HostPort&) const = default;
};

// The parsers fail with kInvalid, and look nothing up.

// A name or a numeric address without a port. Brackets around an IPv6 address are optional.
Result<std::string> ParseHost(std::string_view text);

// 0 to 65535.
Result<std::uint16_t> ParsePort(std::string_view text);

// An address to connect to, so port 0 is refused.
Result<HostPort> ParseHostPort(std::string_view text);

// One or more addresses with commas between them.
Result<std::vector<HostPort>> ParseHostPorts(std::string_view text);
std::string ToString(const std::vector<HostPort>& addresses);

// Whether `host` means "every interface", in any spelling of 0.0.0.0 or ::.
bool IsWildcard(const std::string& host);

// Whether `host` is "localhost" or a numeric loopback address.
bool IsLoopback(const std::string& host);

// The name by which others reach a server that listens on `listen_host`: that host itself or, for a wildcard, an
// address of this machine (loopback only if it has no other). Never a wildcard.
std::string DeriveAdvertisedHost(const std::string& listen_host);

}  // namespace croupier
