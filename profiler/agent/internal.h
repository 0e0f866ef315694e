// The agent's parts. They run inside other people's programs, so they use only libc, throw nothing and print nothing.
#pragma once

#include <ucontext.h>

#include "profiler/agent/agent.h"

namespace croupier::profiler {

// Finds libgcc's unwinder, and runs it once so that it has nothing left to set up in a signal handler.
bool LoadUnwinder();
// Both are safe in a signal handler, and return the depth. Without a `context`, the stack is the caller's.
int UnwindByTables(const ucontext_t* context, std::uintptr_t* stack, int most);
int UnwindByFramePointers(const ucontext_t& context, std::uintptr_t* stack, int most);

// A timer for each thread, which sends it `signal`. For one thread at a time.
void StartTimers(Ring& ring, int signal);
void RescanThreads();
void StopTimers();

std::uint64_t Image();

}  // namespace croupier::profiler

extern "C" [[gnu::visibility("default")]] const croupier::profiler::Agent croupier_agent;
