// The frame: blocks of one attempt for one slot, ordered by partition and then sequence, and after them a directory.
// The directory lets a worker merge and search frames without touching a block.
#pragma once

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
