// The parts of the profiler that must be in the host's own binary: they reach into its allocator and its locks.
// For one thread at a time.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "profiler/collector.h"

namespace croupier::profiler {

// Null stops it. Sees pthread mutexes, as std::mutex and RocksDB use, and gRPC's.
void SampleLockWaits(const Agent* agent, Duration interval);

// Whether the process runs on tcmalloc.
bool CanSampleHeap();
// Zero stops it. A thread notices within its next 16 MiB of allocations.
void SampleHeap(Bytes distance);
// Estimated live bytes by stack. It includes what is still live of earlier samplings, which the caller must take off.
using HeapSamples = std::map<std::vector<std::uintptr_t>, std::int64_t>;
HeapSamples ReadHeap(Bytes distance);
// All that is live, sampled or not.
Bytes HeapInUse();

}  // namespace croupier::profiler
