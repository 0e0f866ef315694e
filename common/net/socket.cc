#include "common/net/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace croupier {

Socket::Socket(int descriptor) : descriptor_(descriptor) {
  const auto set = [&](int level, int name, int value) { ::setsockopt(descriptor, level, name, &value, sizeof value); };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  // An idle peer whose machine vanished is noticed within two minutes.
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set(IPPROTO_TCP, TCP_KEEPCNT, 6);
}

Io Socket::Receive(MutableByteView& to) {
  while (!to.empty()) {
    std::size_t count = 0;
    if (!unread_.empty()) {
      count = unread_.copy(to.data(), to.size());
      unread_.remove_prefix(count);
      to = to.subspan(count);
      moved_ += count;
    } else if (to.size() < ahead_.size()) {
      if (const Io io = Fill(ahead_, count); io != Io::kDone) return io;
      unread_ = {ahead_.data(), count};
    } else {
      if (const Io io = Fill(to, count); io != Io::kDone) return io;
      to = to.subspan(count);
      moved_ += count;
    }
  }
  return Io::kDone;
}

Io Socket::Send(std::span<ByteView, 2> parts, bool more) {
  while (!std::ranges::all_of(parts, &ByteView::empty)) {
    std::array<iovec, 2> vectors;
    for (std::size_t i = 0; i < parts.size(); ++i) vectors[i] = {const_cast<char*>(parts[i].data()), parts[i].size()};
    const msghdr message{.msg_iov = vectors.data(), .msg_iovlen = parts.size()};
    const ssize_t sent = TEMP_FAILURE_RETRY(::sendmsg(descriptor_, &message, MSG_NOSIGNAL | (more ? MSG_MORE : 0)));
    if (sent < 0) return Failed(errno, Io::kWantWrite);
    moved_ += sent;
    std::size_t rest = sent;
    for (ByteView& part : parts) {
      const std::size_t taken = std::min(rest, part.size());
      part.remove_prefix(taken);
      rest -= taken;
    }
  }
  return Io::kDone;
}

Io Socket::Fill(MutableByteView to, std::size_t& count) {
  const ssize_t received = TEMP_FAILURE_RETRY(::recv(descriptor_, to.data(), to.size(), 0));
  if (received <= 0) return Failed(received < 0 ? errno : 0, Io::kWantRead);
  count = received;
  return Io::kDone;
}

Io Socket::Failed(int error, Io would_block) {
  if (error == EAGAIN) return would_block;
  problem_ = error == 0 ? "it closed the connection" : std::generic_category().message(error);
  return Io::kClosed;
}

}  // namespace croupier
