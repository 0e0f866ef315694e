#include "common/net/listener.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>
#include <memory>
#include <string>

#include "common/base/text.h"

namespace croupier {
namespace {

// Returns 0, or the errno of the step that failed.
int ListenOn(const addrinfo& candidate, Listener& listener) {
  listener.fd.reset(::socket(candidate.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  listener.ipv6 = candidate.ai_family == AF_INET6;
  const int fd = listener.fd.get();
  const int on = 1;
  const int off = 0;
  sockaddr_storage bound{};
  socklen_t size = sizeof bound;
  if (fd < 0 || ::setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      (listener.ipv6 && ::setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off) != 0) ||
      ::bind(fd, candidate.ai_addr, candidate.ai_addrlen) != 0 || ::listen(fd, SOMAXCONN) != 0 ||
      ::getsockname(fd, reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
    return errno;
  }
  listener.port = ntohs(listener.ipv6 ? reinterpret_cast<const sockaddr_in6*>(&bound)->sin6_port
                                      : reinterpret_cast<const sockaddr_in*>(&bound)->sin_port);
  return 0;
}

}  // namespace

Result<Listener> Listen(const HostPort& address, std::string_view setting) {
  const std::string what = fmt::format("cannot listen on {}", Escaped(address.ToString()));
  const std::string change_host =
      fmt::format("set {}.host to an address of this machine, or to 0.0.0.0", setting.substr(0, setting.find('.')));

  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (const int error = ::getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &list)) {
    return Status(error == EAI_AGAIN ? Code::kUnavailable : Code::kInvalid,
                  fmt::format("{}: {}; {}", what, ::gai_strerror(error), change_host));
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner(list, ::freeaddrinfo);

  int error = EADDRNOTAVAIL;
  for (const addrinfo* candidate = list; candidate != nullptr; candidate = candidate->ai_next) {
    Listener listener;
    error = ListenOn(*candidate, listener);
    if (error == 0) return listener;
    // Sharing a name's port with another program, address by address, would send some of our clients to it.
    if (error == EADDRINUSE) break;
  }
  switch (error) {
    case EADDRINUSE:
      return Status(Code::kConflict,
                    fmt::format("{}: port {} is in use; stop the program that holds it, or set {} to another port "
                                "(0 picks a free one)",
                                what, address.port, setting));
    case EACCES:
      return Status(Code::kInvalid, fmt::format("{}: permission denied; set {} to a port above 1023", what, setting));
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT:
      return Status(Code::kInvalid, fmt::format("{}: this machine has no such address; {}", what, change_host));
    default:
      return Status::FromErrno(error, what);
  }
}

}  // namespace croupier
