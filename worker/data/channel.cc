#include "worker/data/channel.h"

#include <sys/socket.h>

#include <algorithm>

#include "common/daemon/log.h"
#include "profiler/label.h"

namespace croupier::worker {
namespace {

constexpr std::size_t kProgress = 64 * kKiB;

}  // namespace

Channel::Channel(UniqueFd socket, const Clock& clock, std::shared_ptr<ssl_st> tls)
    : descriptor_(std::move(socket)), socket_(descriptor(), std::move(tls)), clock_(clock), since_(clock.Now()) {}

void Channel::Welcome(std::string application) {
  application_ = std::move(application);
  welcomed_ = true;
}

Io Channel::Receive(MutableByteView& to) {
  const profiler::Label label(application_);
  const std::uint64_t before = socket_.moved();
  const Io io = socket_.Receive(to);
  Moved(socket_.moved() - before);
  return io;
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

Io Channel::Send(std::span<ByteView, 2> parts, bool more) {
  const profiler::Label label(application_);
  const std::uint64_t before = socket_.moved();
  const Io io = socket_.Send(parts, more);
  Moved(socket_.moved() - before);
  return io;
}

Io Channel::SendFile(File& file, std::uint64_t& offset, std::size_t& size) {
  CROUPIER_CHECK(!socket_.encrypted());
  const profiler::Label label(application_);
  while (size > 0) {
    const Result<std::size_t> sent = file.SendTo(descriptor(), offset, size);
    if (!sent.ok()) {
      LogDebug("closing a connection: {}", sent.status().message());
      file_failed_ = sent.status().code() == Code::kCorrupt;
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
  if (!welcomed_ && phase_ == Phase::kExpecting) return TimePoint::min();
  return phase_ == Phase::kIdle ? std::optional(since_.load()) : std::nullopt;
}

void Channel::Break() { ::shutdown(descriptor(), SHUT_RDWR); }

void Channel::Moved(std::size_t count) {
  if (count > 0 && phase_ == Phase::kIdle) Expect();
  if ((moved_ += count) >= kProgress) Expect(held_);
}

}  // namespace croupier::worker
