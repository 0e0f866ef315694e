// Moves bytes over a connected, non-blocking socket. No call blocks or raises SIGPIPE: each says what to wait for
// before it is repeated with the same arguments. Not thread-safe.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "common/base/bytes.h"

namespace croupier {

enum class Io : std::uint8_t { kDone, kWantRead, kWantWrite, kClosed };

class Socket {
 public:
  // The caller closes `descriptor`.
  explicit Socket(int descriptor);
  Socket(const Socket&) = delete;

  // Each advances its argument past the bytes that it has moved.
  Io Receive(MutableByteView& to);
  Io Send(std::span<ByteView, 2> parts, bool more);

  std::uint64_t moved() const { return moved_; }           // In both directions, so far.
  const std::string& problem() const { return problem_; }  // After kClosed.

 private:
  Io Fill(MutableByteView to, std::size_t& count);
  Io Failed(int error, Io would_block);

  const int descriptor_;
  std::array<char, 2 * kKiB> ahead_;  // So that a small message, or several, take one call.
  ByteView unread_;                   // In `ahead_`.
  std::uint64_t moved_ = 0;
  std::string problem_;
};

}  // namespace croupier
