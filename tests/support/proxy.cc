#include "tests/support/proxy.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "common/base/bytes.h"
#include "common/base/status.h"

namespace croupier::test {
namespace {

using Buffer = std::array<char, 64 * kKiB>;

sockaddr_in Loopback(const std::string& host, int port) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(static_cast<std::uint16_t>(port))};
  CROUPIER_CHECK(host.starts_with("127.") && ::inet_pton(AF_INET, host.c_str(), &address.sin_addr) == 1);
  return address;
}

void Enable(const UniqueFd& socket, int level, int option) {
  const int on = 1;
  ::setsockopt(socket.get(), level, option, &on, sizeof on);
}

// Empty at the connection's end.
ByteView Receive(const UniqueFd& socket, Buffer& buffer) {
  const ssize_t size = TEMP_FAILURE_RETRY(::recv(socket.get(), buffer.data(), buffer.size(), 0));
  return {buffer.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
}

bool Send(const UniqueFd& socket, ByteView bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent < 0) return false;
    bytes.remove_prefix(static_cast<std::size_t>(sent));
  }
  return true;
}

}  // namespace

struct Proxy::Link {
  // The client gets a reset, and the server all that was passed on and then the end. Both threads wake.
  void Break() {
    broken = true;
    // Connecting to no address aborts the connection, and leaves the descriptor valid for the other thread.
    const sockaddr nowhere{.sa_family = AF_UNSPEC};
    (void)::connect(client.get(), &nowhere, sizeof nowhere);
    ::shutdown(client.get(), SHUT_RDWR);
    ::shutdown(server.get(), SHUT_RDWR);
  }

  std::atomic<bool> broken = false;
  UniqueFd client;
  UniqueFd server;
  std::jthread requests;
  std::jthread replies;
};

Proxy::Proxy(const std::string& host, int port)
    : port_(port), listener_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const sockaddr_in address = Loopback(host, port);
  Enable(listener_, SOL_SOCKET, SO_REUSEADDR);
  CROUPIER_CHECK(::bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  CROUPIER_CHECK(::listen(listener_.get(), SOMAXCONN) == 0);
  acceptor_ = std::thread([this] { Accept(); });
}

Proxy::~Proxy() {
  ::shutdown(listener_.get(), SHUT_RDWR);
  acceptor_.join();
  ResetAll();
}

void Proxy::ResetAll() {
  const std::lock_guard lock(mutex_);
  for (Link& link : links_) link.Break();
  links_.clear();
}

void Proxy::Accept() {
  const sockaddr_in target = Loopback("127.0.0.1", port_);
  while (true) {
    UniqueFd client(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!client && (errno == EINTR || errno == ECONNABORTED)) continue;
    if (!client) return;
    UniqueFd server(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (::connect(server.get(), reinterpret_cast<const sockaddr*>(&target), sizeof target) != 0) continue;
    Enable(client, IPPROTO_TCP, TCP_NODELAY);
    Enable(server, IPPROTO_TCP, TCP_NODELAY);

    const std::lock_guard lock(mutex_);
    links_.remove_if([](const Link& old) { return old.broken.load(); });
    Link& link = links_.emplace_back();
    link.client = std::move(client);
    link.server = std::move(server);
    link.requests = std::jthread([this, &link] { PassRequests(link); });
    link.replies = std::jthread([this, &link] { PassReplies(link); });
  }
}

void Proxy::Hold(const Link& link) const {
  const TimePoint since = std::chrono::steady_clock::now();
  while (!link.broken && std::chrono::steady_clock::now() - since < delay_.load()) {
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

void Proxy::PassRequests(Link& link) {
  Buffer buffer;
  for (ByteView bytes = Receive(link.client, buffer); !bytes.empty(); bytes = Receive(link.client, buffer)) {
    Hold(link);
    const auto size = static_cast<std::int64_t>(bytes.size());
    const std::int64_t allowed = reset_after_.fetch_sub(size);
    const bool reset = 0 <= allowed && allowed < size;
    if (reset) {
      bytes = bytes.substr(0, static_cast<std::size_t>(allowed));
      ++resets_;
    }
    request_bytes_ += bytes.size();
    if (!Send(link.server, bytes) || reset) break;
  }
  link.Break();
}

void Proxy::PassReplies(Link& link) {
  Buffer buffer;
  bool swallowing = false;
  for (ByteView bytes = Receive(link.server, buffer); !bytes.empty(); bytes = Receive(link.server, buffer)) {
    Hold(link);
    swallowing = swallowing || swallow_;
    if (swallowing) {
      swallowed_bytes_ += bytes.size();
    } else if (!Send(link.client, bytes)) {
      break;
    }
  }
  link.Break();
}

}  // namespace croupier::test
