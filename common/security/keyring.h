// The cluster's secrets, and the tokens and grants that they sign. docs/security.md has the formats.
//
// The first secret signs, and every one is accepted. Immutable. No message shows a secret or a token.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

#include "common/base/ids.h"
#include "common/security/watched.h"

namespace croupier {

// Who a token says that its bearer is.
struct Caller {
  enum class Kind : char { kUser = 'u', kAdmin = 'a', kWorker = 'w' };

  Kind kind = Kind::kAdmin;
  std::string user;  // Only for kUser.

  bool is_user() const { return kind == Kind::kUser; }
};

class Keyring {
 public:
  using Time = std::chrono::sys_seconds;

  // A text file has a secret on each line. Any other file is one secret.
  static Result<Keyring> Parse(const std::string& file);
  static Result<std::shared_ptr<Watched<Keyring>>> Watch(const std::filesystem::path& path,
                                                         ChangeListener listener = {});

  static Time Now() { return std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()); }

  std::string Issue(const Caller& caller, Time expiry) const;
  // Fails with kDenied.
  Result<Caller> Verify(std::string_view token, Time now) const;

  // The master's word to workers that a shuffle is this user's.
  std::string Grant(const std::string& user, ShuffleKey shuffle) const;
  bool IsGranted(const std::string& user, ShuffleKey shuffle, std::string_view grant) const;

 private:
  bool IsSigned(std::string_view text, std::string_view signature) const;

  std::vector<std::string> secrets_;
};

}  // namespace croupier
