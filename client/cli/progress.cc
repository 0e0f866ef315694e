#include "client/cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <mutex>

#include "common/config/units.h"

namespace croupier::cli {

Progress::Progress(std::string label, Bytes total, bool wanted) : label_(std::move(label)), total_(total) {
  if (!wanted || ::isatty(STDERR_FILENO) != 1) return;
  painter_ = std::jthread([this](const std::stop_token& stop) { Show(stop); });
}

double Progress::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

void Progress::Show(const std::stop_token& stop) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  const auto pause = [&](Duration time) {
    return !sleeper.wait_for(lock, stop, time, [&] { return stop.stop_requested(); });
  };

  std::size_t width = 0;
  for (Duration time = std::chrono::seconds(1); pause(time); time = std::chrono::milliseconds(250)) {
    const std::string total = total_.count == 0 ? "" : " of " + DescribeBytes(total_);
    std::string line =
        fmt::format("{}: {}{}, {}", label_, DescribeBytes(done()), total, DescribeRate(done(), seconds()));
    width = std::max(width, line.size());
    line.resize(width, ' ');
    std::fputs(("\r" + line).c_str(), stderr);
  }
  if (width > 0) std::fputs(("\r" + std::string(width, ' ') + "\r").c_str(), stderr);
}

std::string DescribeRate(Bytes size, double seconds) {
  return DescribeBytes({static_cast<std::uint64_t>(static_cast<double>(size.count) / std::max(seconds, 1e-6))}) + "/s";
}

}  // namespace croupier::cli
