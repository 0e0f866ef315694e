// Names the application that a thread is serving, for the samples that are taken meanwhile.
#pragma once

#include <atomic>
#include <string>

namespace croupier::profiler {

// It must not live across a suspension of a coroutine, and `name` must outlive it.
class Label {
 public:
  explicit Label(const std::string& name) : outer_(Current()) { Set(name.c_str()); }
  Label(const Label&) = delete;
  ~Label() { Set(outer_); }

  // Safe in a signal handler. Null outside any label.
  static const char* Current() { return current_.load(std::memory_order_relaxed); }

 private:
  static void Set(const char* name) { current_.store(name, std::memory_order_release); }

  [[gnu::tls_model("initial-exec")]] static inline thread_local std::atomic<const char*> current_ = nullptr;
  const char* const outer_;
};

}  // namespace croupier::profiler
