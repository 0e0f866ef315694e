// A daemon's authentication and TLS, and their settings.
#pragma once

#include <filesystem>
#include <string>

#include "common/security/credentials.h"
#include "common/security/gate.h"

namespace croupier {

class Settings;

struct Security {
  struct Options {
    std::filesystem::path secret_file;
    bool trusted_network = false;
    Tls::Files tls;

    // `host` is the field of the address to listen on. A daemon that `connects` needs authorities to trust.
    void Declare(Settings& settings, const std::string& host, bool connects);
  };

  // Changes of the files take effect within a second, and are logged.
  static Result<Security> Open(const Options& options);

  Credentials AsWorker() const {
    return {[gate = gate] { return gate.WorkerToken(); }, tls};
  }

  Gate gate;
  TlsSource tls;
};

}  // namespace croupier
