#include "client/cli/bench_data.h"

#include <fmt/core.h>

#include <algorithm>

namespace croupier::cli {
namespace {

constexpr std::size_t kRecordSize = 100;
constexpr std::size_t kRandomPart = 48;  // The rest of a record is filler, so that the data compresses to about half.
constexpr std::size_t kBatchSize = 640 * kRecordSize;
constexpr std::size_t kOffsets = 4 * kMiB;

// SplitMix64's output function.
std::uint64_t Mix(std::uint64_t value) {
  value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
  value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
  return value ^ (value >> 31);
}

}  // namespace

BenchData::BenchData(Bytes total, std::uint32_t maps, std::uint32_t partitions)
    : maps_(maps),
      share_(total.count / (std::uint64_t{maps} * partitions)),
      remainder_(total.count % (std::uint64_t{maps} * partitions)) {
  while (pool_.size() < kOffsets + kBatchSize) {
    for (std::size_t i = 0; i < kRandomPart; i += sizeof(std::uint64_t)) Append(pool_, Mix(pool_.size() + 1));
    pool_.append(kRecordSize - kRandomPart, '.');
  }
}

std::uint64_t BenchData::Size(MapIndex map, Partition partition) const {
  return share_ + (std::uint64_t{partition} * maps_ + map < remainder_ ? 1 : 0);
}

ByteView BenchData::Batch(MapIndex map, Partition partition, std::uint64_t position) const {
  const std::uint64_t size = Size(map, partition);
  if (position >= size) return {};
  const std::uint64_t choice = Mix(Mix(std::uint64_t{map} << 32 | partition) + position);
  // It starts in the random part of a record, so that even the shortest batches differ.
  const std::size_t offset = choice % (kOffsets / kRecordSize) * kRecordSize + (choice >> 32) % (kRandomPart - 8);
  return ByteView(pool_).substr(offset, std::min<std::uint64_t>(size - position, kBatchSize));
}

PartitionCheck::PartitionCheck(const BenchData& data, Partition partition)
    : data_(data), partition_(partition), positions_(data.maps()) {}

Status PartitionCheck::Take(Partition partition, MapIndex map, ByteView batches) {
  if (partition != partition_ || map >= positions_.size()) {
    return {Code::kCorrupt,
            fmt::format("the read of partition {} returned partition {} of map {}", partition_, partition, map)};
  }
  while (!batches.empty()) {
    const ByteView expected = data_.Batch(map, partition, positions_[map]);
    if (expected.empty() || !batches.starts_with(expected)) {
      return {Code::kCorrupt, fmt::format("partition {} differs from what map {} wrote, after {} bytes", partition, map,
                                          positions_[map])};
    }
    batches.remove_prefix(expected.size());
    positions_[map] += expected.size();
  }
  return {};
}

Status PartitionCheck::Finish() const {
  for (MapIndex map = 0; map < positions_.size(); ++map) {
    if (const std::uint64_t size = data_.Size(map, partition_); positions_[map] != size) {
      return {Code::kCorrupt, fmt::format("partition {} has only {} of the {} bytes that map {} wrote", partition_,
                                          positions_[map], size, map)};
    }
  }
  return {};
}

}  // namespace croupier::cli
