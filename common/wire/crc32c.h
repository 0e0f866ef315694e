// CRC32C (Castagnoli), the checksum of every Croupier format.
#pragma once

#include <cstdint>

#include "common/base/bytes.h"

namespace croupier::wire {

// Crc32c(b, Crc32c(a)) is the checksum of `a` followed by `b`.
std::uint32_t Crc32c(ByteView data, std::uint32_t so_far = 0);

}  // namespace croupier::wire
