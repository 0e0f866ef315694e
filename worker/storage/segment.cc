#include "worker/storage/segment.h"

#include <fmt/core.h>

#include "common/wire/crc32c.h"

namespace croupier::worker {

std::string SegmentHeader(SlotKey slot) {
  std::string header = "CRPSEGMT";
  Append(header, kStorageVersion);
  Append(header, slot.slot);
  Append(header, slot.shuffle.era);
  Append(header, slot.shuffle.serial);
  return header;
}

Path SegmentsDirectory(const Path& data_dir) { return data_dir / "segments"; }

Path ShuffleDirectory(const Path& data_dir, ShuffleKey shuffle) {
  return SegmentsDirectory(data_dir) / shuffle.ToString();
}

Path SegmentPath(const Path& data_dir, SlotKey slot, std::uint32_t segment) {
  return ShuffleDirectory(data_dir, slot.shuffle) / fmt::format("{}-{}.seg", slot.slot, segment);
}

std::uint32_t IndexCrc(SlotKey slot, std::uint64_t offset, ByteView part) {
  std::string place = SegmentHeader(slot);
  Append(place, offset);
  return wire::Crc32c(part, wire::Crc32c(place));
}

}  // namespace croupier::worker
