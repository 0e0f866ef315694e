// The parts of the profiler that must be in the host's own binary: they reach into its allocator and its locks.
// For one thread at a time.
#pragma once

#include "profiler/collector.h"

namespace croupier::profiler {

// Null stops it. Sees pthread mutexes, as std::mutex and RocksDB use, and gRPC's.
void SampleLockWaits(const Agent* agent, Duration interval);

// Whether the process runs on tcmalloc.
bool CanSampleHeap();
// Zero stops it. A thread notices within its next 16 MiB of allocations.
void SampleHeap(Bytes distance);
// Adds an estimate of what was allocated while sampling was on, and is still live.
void CollectHeap(Bytes distance, Collector& collector);
// All that is live, sampled or not.
Bytes HeapInUse();

}  // namespace croupier::profiler
