// The master's settings.
#pragma once

#include <filesystem>

#include "common/base/clock.h"
#include "common/config/settings.h"
#include "common/daemon/daemon.h"

namespace croupier::master {

struct Options {
  std::filesystem::path dir;
  Endpoints endpoints;
  Duration worker_timeout = std::chrono::seconds(30);

  void Declare(Settings& settings) {
    settings.Add("master.dir", &dir, "Directory of the embedded store. It is created if need be.").Required();
    endpoints.Declare(Role::kMaster, settings);
    settings.Add("master.worker_timeout", &worker_timeout, "Silence after which a worker counts as lost.")
        .AtLeast(std::chrono::seconds(1));
  }
};

}  // namespace croupier::master
