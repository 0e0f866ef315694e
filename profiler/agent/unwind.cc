// The unwinders are called directly. gperftools' own would bring libunwind into the process, which deadlocks in signal
// handlers and takes over C++ exceptions.

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#include <cerrno>
#include <initializer_list>

#include "profiler/agent/internal.h"

namespace croupier::profiler {
namespace {

decltype(&_Unwind_Backtrace) backtrace = nullptr;
decltype(&_Unwind_GetIPInfo) get_address = nullptr;

struct Registers {
  std::uintptr_t instruction;
  std::uintptr_t frame;
  std::uintptr_t stack;
};

Registers RegistersOf(const ucontext_t& context) {
#if defined(__x86_64__)
  const greg_t* all = context.uc_mcontext.gregs;
  return {std::uintptr_t(all[REG_RIP]), std::uintptr_t(all[REG_RBP]), std::uintptr_t(all[REG_RSP])};
#elif defined(__aarch64__)
  return {context.uc_mcontext.pc, context.uc_mcontext.regs[29], context.uc_mcontext.sp};
#else
  return {};
#endif
}

struct Walk {
  std::uintptr_t* stack;
  int most;
  int depth;
  bool started;  // Past the frames of the signal handler.
};

_Unwind_Reason_Code Visit(_Unwind_Context* frame, void* argument) {
  Walk& walk = *static_cast<Walk*>(argument);
  int interrupted = 0;
  const std::uintptr_t address = get_address(frame, &interrupted);
  walk.started |= interrupted != 0;
  if (address != 0 && walk.started) walk.stack[walk.depth++] = interrupted != 0 ? address : address - 1;
  return address != 0 && walk.depth < walk.most ? _URC_NO_REASON : _URC_END_OF_STACK;
}

// The kernel reads the new mask before it looks at `how`, so this call fails either way, and says which.
bool IsReadable(std::uintptr_t address) {
  return ::syscall(SYS_rt_sigprocmask, -1, address, nullptr, sizeof(std::uint64_t)) < 0 && errno == EINVAL;
}

}  // namespace

bool LoadUnwinder() {
  if (backtrace != nullptr) return true;
  void* library = ::dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return false;
  get_address = reinterpret_cast<decltype(get_address)>(::dlsym(library, "_Unwind_GetIPInfo"));
  backtrace = reinterpret_cast<decltype(backtrace)>(::dlsym(library, "_Unwind_Backtrace"));
  std::uintptr_t scrap[4];
  return get_address != nullptr && backtrace != nullptr && UnwindByTables(nullptr, scrap, 4) > 0;
}

int UnwindByTables(const ucontext_t* context, std::uintptr_t* stack, int most) {
  Walk walk{stack, most, 0, context == nullptr};
  backtrace(Visit, &walk);
  if (walk.depth == 0 && context != nullptr) stack[walk.depth++] = RegistersOf(*context).instruction;
  return walk.depth;
}

// Code without frame pointers leaves anything in that register, so each step is checked.
int UnwindByFramePointers(const ucontext_t& context, std::uintptr_t* stack, int most) {
  constexpr std::uintptr_t kLargestFrame = 1 << 20;
  constexpr std::uintptr_t kPage = 4096;
  const Registers registers = RegistersOf(context);
  int depth = 0;
  stack[depth++] = registers.instruction;
  std::uintptr_t floor = registers.stack;
  std::uintptr_t readable_page = 0;
  for (std::uintptr_t frame = registers.frame; depth < most;) {
    if (frame < floor || frame - floor > kLargestFrame || frame % sizeof frame != 0) break;
    for (const std::uintptr_t word : {frame, frame + sizeof frame}) {
      if (word / kPage != readable_page && !IsReadable(word)) return depth;
      readable_page = word / kPage;
    }
    const auto* words = reinterpret_cast<const std::uintptr_t*>(frame);
    if (words[1] < kPage) break;
    stack[depth++] = words[1] - 1;
    floor = frame + 2 * sizeof frame;
    frame = words[0];
  }
  return depth;
}

}  // namespace croupier::profiler
