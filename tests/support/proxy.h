// A loopback TCP proxy that breaks connections on request.
//
// To put it in front of a worker, set worker.advertise=127.0.0.2 and listen there on the worker's data port.
// Thread-safe.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <mutex>
#include <string>
#include <thread>

#include "common/base/clock.h"
#include "common/base/unique_fd.h"

namespace croupier::test {

class Proxy {
 public:
  // Passes connections to `host`:`port`, an IPv4 loopback address, on to the same port of 127.0.0.1.
  Proxy(const std::string& host, int port);
  ~Proxy();

  // Resets, once, the connection that carries the request byte `bytes` from now. The bytes before it arrive.
  void ResetAfter(std::uint64_t bytes) { reset_after_ = static_cast<std::int64_t>(bytes); }
  // While on, requests arrive but their replies do not. A connection that has lost a reply passes no later one.
  void SwallowReplies(bool on) { swallow_ = on; }
  // Holds each piece of a request or reply back this long. A connection that it holds goes on when the delay is
  // changed.
  void Delay(Duration delay) { delay_ = delay; }
  void ResetAll();

  int resets() const { return resets_; }
  std::uint64_t request_bytes() const { return request_bytes_; }
  std::uint64_t swallowed_bytes() const { return swallowed_bytes_; }

 private:
  struct Link;

  void Accept();
  void Hold(const Link& link) const;
  void PassRequests(Link& link);
  void PassReplies(Link& link);

  const int port_;
  UniqueFd listener_;
  std::atomic<std::int64_t> reset_after_ = -1;
  std::atomic<Duration> delay_{};
  std::atomic<bool> swallow_ = false;
  std::atomic<int> resets_ = 0;
  std::atomic<std::uint64_t> request_bytes_ = 0;
  std::atomic<std::uint64_t> swallowed_bytes_ = 0;
  std::mutex mutex_;  // Guards `links_`.
  std::list<Link> links_;
  std::thread acceptor_;
};

}  // namespace croupier::test
