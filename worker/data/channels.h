// The open connections of the data port: it bounds their number, and breaks those that stall. Thread-safe.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "common/security/tls.h"
#include "worker/data/channel.h"

namespace croupier::worker {

class Channels {
 public:
  Channels(const Clock& clock, std::size_t limit) : clock_(clock), limit_(limit) {}

  // At the limit, the connection that has been idle longest makes room; clients reconnect unasked. If none is idle,
  // the result is null. The socket closes with the last copy of the result.
  std::shared_ptr<Channel> Admit(UniqueFd socket, const TlsSource& tls);

  // Returns how many it broke.
  std::size_t BreakStalled();
  void BreakAll();

  std::size_t size() const;

 private:
  const Clock& clock_;
  const std::size_t limit_;
  mutable std::mutex mutex_;
  std::list<Channel> channels_;
};

}  // namespace croupier::worker
