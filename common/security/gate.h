// The one place that decides who may do what, on every port. An operation without a rule is denied to all.
//
// Thread-safe, and cheap to copy. Without a keyring, authentication is off and everyone is an admin.
#pragma once

#include <memory>
#include <string>

#include "common/security/keyring.h"

namespace croupier {

class Gate {
 public:
  Gate() = default;
  explicit Gate(std::shared_ptr<Watched<Keyring>> keyring) : keyring_(std::move(keyring)) {}

  // `operation` is a gRPC method's name, a data request's, or "http" and a kind of route. Fails with kDenied.
  // Whoever admits a user must still check that the application is theirs.
  Result<Caller> Admit(std::string_view operation, std::string_view token) const;

  // How a worker checks that: the master hands the owner a grant for each shuffle. Only users need one.
  std::string Grant(const Caller& caller, ShuffleKey shuffle) const;
  Status CheckGrant(const Caller& caller, ShuffleKey shuffle, std::string_view grant) const;

  // Proves that this process has the secret. Empty if there is none.
  std::string WorkerToken() const;

 private:
  std::shared_ptr<Watched<Keyring>> keyring_;
};

}  // namespace croupier
