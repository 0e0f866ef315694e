// What each map of a benchmark writes to each partition, and the check of what comes back.
//
// A batch is a slice of one pool of 100-byte records, at an offset that follows from its map, partition and position.
// So making it costs nothing, checking it costs one comparison, and a batch in the wrong place does not pass.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/ids.h"
#include "common/base/status.h"

namespace croupier::cli {

// Thread-safe.
class BenchData {
 public:
  // Spreads `total` evenly. `maps` and `partitions` are not zero.
  BenchData(Bytes total, std::uint32_t maps, std::uint32_t partitions);

  std::uint32_t maps() const { return maps_; }

  // The number of bytes that `map` writes to `partition`. It never grows with the partition.
  std::uint64_t Size(MapIndex map, Partition partition) const;

  // The batch that follows the first `position` of those bytes. Empty at their end.
  ByteView Batch(MapIndex map, Partition partition, std::uint64_t position) const;

 private:
  std::uint32_t maps_;
  std::uint64_t share_;
  std::uint64_t remainder_;
  std::string pool_;
};

// Follows the read of one partition. Both calls fail with kCorrupt.
class PartitionCheck {
 public:
  PartitionCheck(const BenchData& data, Partition partition);

  // `batches` must be the next whole batches of `map` for this partition.
  Status Take(Partition partition, MapIndex map, ByteView batches);

  // Every map's batches must have come.
  Status Finish() const;

 private:
  const BenchData& data_;
  Partition partition_;
  std::vector<std::uint64_t> positions_;  // By map.
};

}  // namespace croupier::cli
