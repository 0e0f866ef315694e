#include "common/wire/block.h"

#include "common/base/limits.h"
#include "common/wire/crc32c.h"

namespace croupier::wire {
namespace {

constexpr std::size_t kCrcSize = 4;

// A size of 24 bits, with a tag in the fourth byte.
std::uint32_t Pack(std::uint32_t size, std::uint8_t tag) { return size | std::uint32_t{tag} << 24; }
std::uint32_t SizeOf(std::uint32_t packed) { return packed & 0xffffff; }
std::uint8_t TagOf(std::uint32_t packed) { return packed >> 24; }

bool IsPlausible(const BlockHeader& header) {
  if (header.map >= kMaxMaps || header.partition >= kMaxPartitions) return false;
  if (header.codec > Codec::kZstd || header.part > Part::kLast || header.raw_size > kMaxRawSize) return false;
  const std::size_t prefix = header.part == Part::kFirst ? kBatchSizePrefix : 0;
  if (header.codec == Codec::kNone) return header.payload_size == prefix + header.raw_size;
  return header.payload_size > prefix && header.payload_size <= prefix + header.raw_size;
}

}  // namespace

BlockFormat::BlockFormat(ShuffleKey key) {
  std::string bytes;
  Append(bytes, key.era);
  Append(bytes, key.serial);
  key_crc_ = Crc32c(bytes);
}

void BlockFormat::Seal(const BlockHeader& header, char* block) const {
  Store(block + 4, header.map);
  Store(block + 8, header.attempt);
  Store(block + 16, header.partition);
  Store(block + 20, header.sequence);
  Store(block + 24, Pack(header.payload_size, static_cast<std::uint8_t>(header.codec)));
  Store(block + 28, Pack(header.raw_size, static_cast<std::uint8_t>(header.part)));
  Store(block, Crc32c({block + kCrcSize, kBlockHeaderSize - kCrcSize + header.payload_size}, key_crc_));
}

std::optional<Block> BlockFormat::Open(ByteView bytes) const {
  if (bytes.size() < kBlockHeaderSize) return std::nullopt;
  const char* block = bytes.data();
  const auto payload = Load<std::uint32_t>(block + 24);
  const auto raw = Load<std::uint32_t>(block + 28);
  const BlockHeader header{.attempt = Load<AttemptUid>(block + 8),
                           .map = Load<MapIndex>(block + 4),
                           .partition = Load<Partition>(block + 16),
                           .sequence = Load<std::uint32_t>(block + 20),
                           .payload_size = SizeOf(payload),
                           .raw_size = SizeOf(raw),
                           .codec = Codec{TagOf(payload)},
                           .part = Part{TagOf(raw)}};
  const std::size_t size = kBlockHeaderSize + header.payload_size;
  if (!IsPlausible(header) || size > bytes.size()) return std::nullopt;
  if (Crc32c(bytes.substr(kCrcSize, size - kCrcSize), key_crc_) != Load<std::uint32_t>(block)) return std::nullopt;
  return Block{header, bytes.substr(kBlockHeaderSize, header.payload_size)};
}

}  // namespace croupier::wire
