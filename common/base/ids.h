// The names of things. Text is parsed into them once, at the edge.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/status.h"

namespace croupier {

using MapIndex = std::uint32_t;
using Partition = std::uint32_t;
using SlotId = std::uint32_t;  // A position in a shuffle's placement.

// Half-open: `end` is the first index past the range. Users see ranges with both ends included.
struct Range {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;

  std::uint32_t size() const { return end - begin; }
  bool empty() const { return begin >= end; }
  bool Contains(std::uint32_t index) const { return begin <= index && index < end; }
  bool Overlaps(Range other) const { return begin < other.end && other.begin < end; }
  bool operator==(const Range&) const = default;
};

// All that workers and file names know of a shuffle. Never reused.
struct ShuffleKey {
  std::uint64_t era = 0;     // Drawn at each start of a master.
  std::uint64_t serial = 0;  // Counts the shuffles of that era, from 1.

  std::string ToString() const;  // 32 hexadecimal digits.
  static std::optional<ShuffleKey> Parse(std::string_view text);
  auto operator<=>(const ShuffleKey&) const = default;
};

// Marks the blocks and the receipt of one run of a map. The writer draws it, so a reused attempt id cannot splice runs.
enum class AttemptUid : std::uint64_t {};

// Lasts as long as the worker's data directories do.
enum class WorkerId : std::uint64_t {};
std::string ToString(WorkerId id);  // "w-" and 12 hexadecimal digits.
Result<WorkerId> ParseWorkerId(std::string_view text);
WorkerId NewWorkerId();

// Ties workers' data directories to one master's store. Zero means none yet.
enum class ClusterId : std::uint64_t {};
std::string ToString(ClusterId id);  // "c-" and 16 hexadecimal digits.

// From the kernel's generator, so forked processes never share a sequence. Never zero.
std::uint64_t RandomId();

// Accepts 1 to 256 bytes of printable UTF-8 without '/'.
Status CheckApplicationId(std::string_view id);

// For a user's name or a tag, as `what` says: 1 to 64 bytes of printable UTF-8 without spaces or commas.
Status CheckName(std::string_view what, std::string_view name);

}  // namespace croupier
