#include "worker/data/channel.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "common/daemon/log.h"

namespace croupier::worker {
namespace {

constexpr std::size_t kProgress = 64 * kKiB;

void SetOption(int socket, int level, int name, int value) { ::setsockopt(socket, level, name, &value, sizeof value); }

}  // namespace

Channel::Channel(UniqueFd socket, const Clock& clock) : socket_(std::move(socket)), clock_(clock), since_(clock.Now()) {
  SetOption(descriptor(), IPPROTO_TCP, TCP_NODELAY, 1);
  // An idle peer whose machine vanished is noticed within two minutes.
  SetOption(descriptor(), SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(descriptor(), IPPROTO_TCP, TCP_KEEPIDLE, 60);
  SetOption(descriptor(), IPPROTO_TCP, TCP_KEEPINTVL, 10);
  SetOption(descriptor(), IPPROTO_TCP, TCP_KEEPCNT, 6);
}

Io Channel::Receive(MutableByteView& to) {
  while (!to.empty()) {
    std::size_t count = 0;
    if (!unread_.empty()) {
      count = unread_.copy(to.data(), to.size());
      unread_.remove_prefix(count);
      to = to.subspan(count);
      Moved(count);
    } else if (to.size() < ahead_.size()) {
      if (const Io io = Fill(ahead_, count); io != Io::kDone) return io;
      unread_ = {ahead_.data(), count};
    } else {
      if (const Io io = Fill(to, count); io != Io::kDone) return io;
      to = to.subspan(count);
      Moved(count);
      if (!to.empty()) return Io::kWantRead;  // The socket is drained.
    }
  }
  return Io::kDone;
}

Io Channel::Skip(std::size_t& size) {
  std::array<char, 32 * kKiB> scrap;
  while (size > 0) {
    const std::size_t asked = std::min(size, scrap.size());
    MutableByteView to(scrap.data(), asked);
    const Io io = Receive(to);
    size -= asked - to.size();
    if (io != Io::kDone) return io;
  }
  return Io::kDone;
}

Io Channel::Send(std::span<ByteView> parts, bool more) {
  std::array<iovec, 2> vectors;
  CROUPIER_CHECK(parts.size() <= vectors.size());
  while (!std::ranges::all_of(parts, &ByteView::empty)) {
    for (std::size_t i = 0; i < parts.size(); ++i) vectors[i] = {const_cast<char*>(parts[i].data()), parts[i].size()};
    const msghdr message{.msg_iov = vectors.data(), .msg_iovlen = parts.size()};
    const ssize_t sent = TEMP_FAILURE_RETRY(::sendmsg(descriptor(), &message, MSG_NOSIGNAL | (more ? MSG_MORE : 0)));
    if (sent < 0) return errno == EAGAIN ? Io::kWantWrite : Io::kClosed;
    Moved(sent);
    std::size_t rest = sent;
    for (ByteView& part : parts) {
      const std::size_t taken = std::min(rest, part.size());
      part.remove_prefix(taken);
      rest -= taken;
    }
  }
  return Io::kDone;
}

Io Channel::SendFile(File& file, std::uint64_t& offset, std::size_t& size) {
  while (size > 0) {
    const Result<std::size_t> sent = file.SendTo(descriptor(), offset, size);
    if (!sent.ok()) {
      LogDebug("closing a connection: {}", sent.status().message());
      return Io::kClosed;
    }
    if (*sent == 0) return Io::kWantWrite;
    offset += *sent;
    size -= *sent;
    Moved(*sent);
  }
  return Io::kDone;
}

void Channel::FinishSending() { ::shutdown(descriptor(), SHUT_WR); }

void Channel::Idle() {
  since_ = clock_.Now();
  phase_ = Phase::kIdle;
}

void Channel::Pause() { phase_ = Phase::kPaused; }

void Channel::Expect(const BufferPool* held) {
  moved_ = 0;
  held_ = held;
  since_ = clock_.Now();
  phase_ = Phase::kExpecting;
}

bool Channel::Stalled() const {
  if (phase_ != Phase::kExpecting) return false;
  const Duration silence = clock_.Now() - since_.load();
  const BufferPool* held = held_;
  return silence >= kStallLimit || (silence >= kContendedStallLimit && held != nullptr && held->has_waiters());
}

std::optional<TimePoint> Channel::idle_since() const {
  return phase_ == Phase::kIdle ? std::optional(since_.load()) : std::nullopt;
}

void Channel::Break() { ::shutdown(descriptor(), SHUT_RDWR); }

Io Channel::Fill(MutableByteView to, std::size_t& count) {
  const ssize_t received = TEMP_FAILURE_RETRY(::recv(descriptor(), to.data(), to.size(), 0));
  if (received <= 0) return received < 0 && errno == EAGAIN ? Io::kWantRead : Io::kClosed;
  count = received;
  return Io::kDone;
}

void Channel::Moved(std::size_t count) {
  if (phase_ == Phase::kIdle) Expect();
  if ((moved_ += count) >= kProgress) Expect(held_);
}

}  // namespace croupier::worker
