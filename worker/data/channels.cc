#include "worker/data/channels.h"

#include <algorithm>

namespace croupier::worker {

std::shared_ptr<Channel> Channels::Admit(UniqueFd socket, const TlsSource& tls) {
  const std::lock_guard lock(mutex_);
  if (channels_.size() >= limit_) {
    const auto idle_since = [](const Channel& channel) { return channel.idle_since().value_or(TimePoint::max()); };
    Channel& oldest = *std::ranges::min_element(channels_, {}, idle_since);
    if (!oldest.idle_since()) return nullptr;
    oldest.Pause();
    oldest.Break();
  }
  const auto place =
      channels_.emplace(channels_.end(), std::move(socket), clock_, tls ? tls->Get()->Accept() : nullptr);
  return {&*place, [this, place](Channel*) {
            const std::lock_guard closing(mutex_);
            channels_.erase(place);
          }};
}

std::size_t Channels::BreakStalled() {
  const std::lock_guard lock(mutex_);
  std::size_t broken = 0;
  for (Channel& channel : channels_) {
    if (!channel.Stalled()) continue;
    channel.Pause();
    channel.Break();
    ++broken;
  }
  return broken;
}

void Channels::BreakAll() {
  const std::lock_guard lock(mutex_);
  for (Channel& channel : channels_) channel.Break();
}

std::size_t Channels::size() const {
  const std::lock_guard lock(mutex_);
  return channels_.size();
}

}  // namespace croupier::worker
