// What Croupier accepts. Past one of these, the answer is a quick refusal that names it.
#pragma once

#include <cstdint>

#include "common/base/bytes.h"

namespace croupier {

inline constexpr std::uint32_t kMaxPartitions = 1'000'000;
inline constexpr std::uint32_t kMaxMaps = 10'000'000;
inline constexpr std::uint32_t kMaxReplicas = 3;
inline constexpr std::uint64_t kMaxBatchSize = 2 * kGiB;
inline constexpr std::uint64_t kMaxFrameSize = 4 * kMiB;
inline constexpr std::uint64_t kMaxApplicationIdSize = 256;
inline constexpr std::uint64_t kMaxConfigFileSize = kMiB;

}  // namespace croupier
