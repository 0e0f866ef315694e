#include "common/net/address.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>
#include <optional>

#include "common/base/text.h"

namespace croupier {
namespace {

std::string_view Trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

bool IsName(std::string_view text) {
  constexpr std::size_t kLongest = 253;
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' || c == '_' ||
           c == '.';
  };
  return !text.empty() && text.size() <= kLongest && std::ranges::all_of(text, allowed) && text.front() != '-' &&
         text.front() != '.' && text.find("..") == std::string_view::npos;
}

// The address may end in a zone, as in fe80::1%eth0.
std::optional<in6_addr> ParseIpv6(std::string_view text) {
  const std::size_t zone = text.find('%');
  if (!IsPrintable(text) || (zone != std::string_view::npos && !IsName(text.substr(zone + 1)))) return std::nullopt;
  in6_addr address{};
  if (::inet_pton(AF_INET6, std::string(text.substr(0, zone)).c_str(), &address) != 1) return std::nullopt;
  return address;
}

// Resolvers read "10.1" and "010.0.0.1" as addresses that nobody meant, so digits and dots must be a plain address.
bool IsNameOrIpv4(const std::string& text) {
  if (text.find_first_not_of("0123456789.") != std::string::npos) return IsName(text);
  in_addr address{};
  return ::inet_pton(AF_INET, text.c_str(), &address) == 1;
}

std::optional<std::string> FindInterfaceAddress(int family) {
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) return std::nullopt;
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> owner(list, ::freeifaddrs);
  for (const ifaddrs* each = list; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != family) continue;
    if ((each->ifa_flags & IFF_RUNNING) == 0 || (each->ifa_flags & IFF_LOOPBACK) != 0) continue;
    const void* address = nullptr;
    if (family == AF_INET) {
      const in_addr& v4 = reinterpret_cast<const sockaddr_in*>(each->ifa_addr)->sin_addr;
      const bool link_local = ntohl(v4.s_addr) >> 16 == 0xa9fe;
      if (!link_local && v4.s_addr != INADDR_ANY) address = &v4;
    } else {
      const in6_addr& v6 = reinterpret_cast<const sockaddr_in6*>(each->ifa_addr)->sin6_addr;
      if (!IN6_IS_ADDR_LINKLOCAL(&v6)) address = &v6;
    }
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (address != nullptr && ::inet_ntop(family, address, text.data(), text.size()) != nullptr) return text.data();
  }
  return std::nullopt;
}

}  // namespace

std::string HostPort::ToString() const {
  if (host.find(':') != std::string::npos) return fmt::format("[{}]:{}", host, port);
  return fmt::format("{}:{}", host, port);
}

Result<std::string> ParseHost(std::string_view text) {
  text = Trimmed(text);
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  std::string host(bracketed ? text.substr(1, text.size() - 2) : text);
  if (ParseIpv6(host) || (!bracketed && IsNameOrIpv4(host))) return host;
  return Status(Code::kInvalid,
                fmt::format("{} is not a host; write a name or an IP address, without a scheme or port", Quoted(text)));
}

Result<std::uint16_t> ParsePort(std::string_view text) {
  text = Trimmed(text);
  std::uint16_t port = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), port);
  if (error == std::errc() && stop == text.data() + text.size()) return port;
  return Status(Code::kInvalid, fmt::format("{} is not a port; write a whole number up to 65535", Quoted(text)));
}

Result<HostPort> ParseHostPort(std::string_view text) {
  text = Trimmed(text);
  const auto refuse = [text](std::string_view reason) {
    return Status(Code::kInvalid, fmt::format("address {} {}", Quoted(text), reason));
  };
  if (text.find("://") != std::string_view::npos) return refuse("is a URL; write only HOST:PORT");
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']')) return refuse("has no port; write HOST:PORT");
  const std::string_view host_text = text.substr(0, colon);
  if (host_text.find(':') != std::string_view::npos && !host_text.starts_with('[')) {
    return refuse(
        "has several colons; put an IPv6 address in brackets, as in [::1]:9097, and commas between addresses");
  }
  auto host = ParseHost(host_text);
  if (!host.ok()) return refuse("has no valid host; write HOST:PORT with a name or an IP address");
  const auto port = ParsePort(text.substr(colon + 1));
  if (!port.ok() || *port == 0) return refuse("has no valid port; write a number from 1 to 65535");
  return HostPort{*std::move(host), *port};
}

Result<std::vector<HostPort>> ParseHostPorts(std::string_view text) {
  std::vector<HostPort> addresses;
  while (!text.empty()) {
    const std::string_view item = text.substr(0, text.find(','));
    text.remove_prefix(std::min(text.size(), item.size() + 1));
    if (Trimmed(item).empty()) continue;
    ASSIGN_OR_RETURN(auto address, ParseHostPort(item));
    addresses.push_back(std::move(address));
  }
  if (addresses.empty()) return Status(Code::kInvalid, "no address is given; write HOST:PORT[,HOST:PORT...]");
  return addresses;
}

std::string ToString(const std::vector<HostPort>& addresses) {
  std::string text;
  for (const HostPort& address : addresses) {
    if (!text.empty()) text += ',';
    text += address.ToString();
  }
  return text;
}

bool IsWildcard(const std::string& host) {
  if (in_addr v4{}; ::inet_aton(host.c_str(), &v4) != 0) return v4.s_addr == INADDR_ANY;
  const std::optional<in6_addr> v6 = ParseIpv6(host);
  return v6 && (IN6_IS_ADDR_UNSPECIFIED(&*v6) || (IN6_IS_ADDR_V4MAPPED(&*v6) && v6->s6_addr32[3] == INADDR_ANY));
}

bool IsLoopback(const std::string& host) {
  if (in_addr v4{}; ::inet_aton(host.c_str(), &v4) != 0) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  const std::optional<in6_addr> v6 = ParseIpv6(host);
  return v6 ? IN6_IS_ADDR_LOOPBACK(&*v6) : host == "localhost";
}

std::string DeriveAdvertisedHost(const std::string& listen_host) {
  if (!IsWildcard(listen_host)) return listen_host;
  // An address rather than the host name, which in a container or under Debian's /etc/hosts means nothing to others.
  std::optional<std::string> address = FindInterfaceAddress(AF_INET);
  if (!address && ParseIpv6(listen_host)) address = FindInterfaceAddress(AF_INET6);
  return address.value_or("127.0.0.1");
}

}  // namespace croupier
