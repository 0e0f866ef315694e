// The block: the unit on the wire and on disk. Clients make and check blocks; workers only move them.
#pragma once

#include <cstdint>
#include <optional>

#include "common/base/bytes.h"
#include "common/base/ids.h"

namespace croupier::wire {

inline constexpr std::size_t kBlockHeaderSize = 32;
inline constexpr std::size_t kMaxRawSize = 256 * kKiB;  // Of a block's content, before compression.
// The payload of a kFirst block starts with the size of its whole batch, as a u32 that is not compressed.
inline constexpr std::size_t kBatchSizePrefix = 4;
inline constexpr std::size_t kMaxBlockSize = kBlockHeaderSize + kBatchSizePrefix + kMaxRawSize;

// Content that would not shrink is stored as kNone.
enum class Codec : std::uint8_t { kNone = 0, kLz4 = 1, kZstd = 2 };

// Whether a block holds whole batches, or which part of one large batch.
enum class Part : std::uint8_t { kWhole = 0, kFirst = 1, kMiddle = 2, kLast = 3 };

struct BlockHeader {
  AttemptUid attempt{};
  MapIndex map = 0;
  Partition partition = 0;
  std::uint32_t sequence = 0;  // Counts from 0 for each attempt and partition, across slots.
  std::uint32_t payload_size = 0;
  std::uint32_t raw_size = 0;
  Codec codec = Codec::kNone;
  Part part = Part::kWhole;

  bool operator==(const BlockHeader&) const = default;
};

struct Block {
  BlockHeader header;
  ByteView payload;

  std::size_t size() const { return kBlockHeaderSize + payload.size(); }
};

// Seals and opens the blocks of one shuffle. Its key is under every checksum, so a block is valid nowhere else.
class BlockFormat {
 public:
  explicit BlockFormat(ShuffleKey key);

  // Writes the header at `block`, in front of a payload that is already in place.
  void Seal(const BlockHeader& header, char* block) const;

  // The block that `bytes` starts with, if it is whole and intact. Cheap on garbage, so that a reader can find the
  // next block after damage by trying each offset.
  std::optional<Block> Open(ByteView bytes) const;

 private:
  std::uint32_t key_crc_;
};

}  // namespace croupier::wire
