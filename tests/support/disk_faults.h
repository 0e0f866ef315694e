// Disk faults for real processes. A preloaded library reads its orders from a file that the test may rewrite at any
// time.
#pragma once

namespace croupier::test {

enum class DiskFault : char {
  kNone,
  kFull,        // Writes fail with ENOSPC.
  kFailing,     // Writes and syncs fail with EIO.
  kHung,        // Reads, writes and syncs wait until the order changes.
  kShort,       // Reads and writes move only part of their bytes.
  kUnreadable,  // Reads of more than a page of index fail with EIO.
};

struct DiskFaultOrder {
  DiskFault fault = DiskFault::kNone;
  char prefix[255] = {};  // Of the paths that it applies to.
};

inline constexpr const char* kDiskFaultVariable = "DISK_FAULT_ORDERS";

}  // namespace croupier::test
