// How a caller proves who it is, and whom it trusts. Thread-safe, and cheap to copy.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "common/security/tls.h"

namespace croupier {

struct Credentials {
  // Either path may be empty. Both files are read again when they change. Fails with kInvalid.
  static Result<Credentials> FromFiles(const std::filesystem::path& token_file, const std::filesystem::path& ca_file);

  std::function<std::string()> token = [] { return std::string(); };
  TlsSource tls;
};

}  // namespace croupier
