// What a program needs for TLS: its own certificate and key if it serves, and the authorities that it trusts if it
// connects. Immutable; connections keep the one that they began with.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "common/security/watched.h"

struct ssl_st;
struct ssl_ctx_st;

namespace croupier {

struct Tls {
  struct Files {
    std::filesystem::path ca;
    std::filesystem::path certificate;
    std::filesystem::path key;
  };

  // Null if no file is named. Fails with kInvalid, as for a key that is not the certificate's.
  static Result<std::shared_ptr<Watched<Tls>>> Watch(const Files& files, ChangeListener listener = {});

  // For a Socket. A client verifies that the certificate is for `host`, a name or a numeric address.
  std::shared_ptr<ssl_st> Accept() const;
  std::shared_ptr<ssl_st> Connect(const std::string& host) const;

  // In PEM, for gRPC.
  std::string ca;
  std::string certificate;
  std::string key;
  std::shared_ptr<ssl_ctx_st> context;
};

// Null means no TLS.
using TlsSource = std::shared_ptr<Watched<Tls>>;

}  // namespace croupier
