// The frame: blocks of one attempt for one slot, ordered by partition and then sequence, and after them a directory.
// The directory lets a worker merge and search frames without touching a block.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "common/base/bytes.h"
#include "common/base/ids.h"
#include "common/base/status.h"

namespace croupier::wire {

// One for each block. The frame ends with their number, as a u32.
struct DirectoryEntry {
  Partition partition;
  std::uint32_t end;  // The offset just past the block.
};

inline constexpr std::size_t DirectorySize(std::size_t blocks) { return blocks * sizeof(DirectoryEntry) + 4; }

// Completes a frame whose blocks are written: `to` is the end of the last one, with room for DirectorySize.
void WriteDirectory(std::span<const DirectoryEntry> entries, char* to);

// A checked frame. It does not own its bytes.
class FrameView {
 public:
  FrameView() = default;
  static Result<FrameView> Parse(ByteView frame);

  std::uint32_t block_count() const { return count_; }
  Partition partition(std::uint32_t block) const { return Entry(block).partition; }

  // The bytes of the blocks from `begin` up to `end`.
  ByteView Blocks(std::uint32_t begin, std::uint32_t end) const {
    const std::uint32_t offset = OffsetOf(begin);
    return {blocks_ + offset, OffsetOf(end) - offset};
  }

  // The first block of `partition` or of a later one; block_count() if there is none.
  std::uint32_t LowerBound(Partition partition) const;

  // Readies the CPU's caches for the directory beyond `block`, which must exist, and for its bytes if they are fewer
  // than `size_limit`. For those who read more frames in turns than the processor can foresee.
  // g++ drops a call as one without effect, unless it is inlined first.
  [[gnu::always_inline]] void Prefetch(std::uint32_t block, std::size_t size_limit) const {
    constexpr std::size_t kCacheLine = 64;
    constexpr std::uint32_t kEntriesInLine = kCacheLine / sizeof(DirectoryEntry);
    __builtin_prefetch(directory_ + std::min(block + kEntriesInLine, count_) * sizeof(DirectoryEntry));
    const ByteView bytes = Blocks(block, block + 1);
    if (bytes.size() >= size_limit) return;
    for (std::size_t at = 0; at < bytes.size() + kCacheLine; at += kCacheLine) {
      __builtin_prefetch(bytes.data() + std::min(at, bytes.size()), 0, 2);
    }
  }

 private:
  DirectoryEntry Entry(std::uint32_t block) const {
    return Load<DirectoryEntry>(directory_ + std::size_t{block} * sizeof(DirectoryEntry));
  }
  std::uint32_t OffsetOf(std::uint32_t block) const { return block == 0 ? 0 : Entry(block - 1).end; }

  const char* blocks_ = nullptr;
  const char* directory_ = nullptr;
  std::uint32_t count_ = 0;
};

}  // namespace croupier::wire
