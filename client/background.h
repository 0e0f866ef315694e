// Starts the library's own threads. They take no signals, which are the host program's business.
#pragma once

#include <pthread.h>

#include <csignal>
#include <functional>
#include <thread>

namespace croupier::client {

inline std::jthread StartBackground(const char* name, std::function<void(const std::stop_token&)> work) {
  // Real-time signals and faults stay open, for profilers and crash handlers.
  struct Mask {
    Mask() {
      sigset_t blocked;
      sigemptyset(&blocked);
      for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGALRM, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD}) {
        sigaddset(&blocked, signal);
      }
      pthread_sigmask(SIG_BLOCK, &blocked, &before);
    }
    ~Mask() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const mask;
  return std::jthread([name, work = std::move(work)](const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), name);
    work(stop);
  });
}

}  // namespace croupier::client
