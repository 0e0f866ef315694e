#include "common/wire/crc32c.h"

#include <isa-l/crc.h>

namespace croupier::wire {

std::uint32_t Crc32c(ByteView data, std::uint32_t so_far) {
  // ISA-L takes an int for the length, and leaves the two inversions to its caller.
  std::uint32_t state = ~so_far;
  while (!data.empty()) {
    const ByteView part = data.substr(0, kGiB);
    auto* bytes = reinterpret_cast<unsigned char*>(const_cast<char*>(part.data()));
    state = crc32_iscsi(bytes, static_cast<int>(part.size()), state);
    data.remove_prefix(part.size());
  }
  return ~state;
}

}  // namespace croupier::wire
