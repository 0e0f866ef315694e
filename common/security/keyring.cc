#include "common/security/keyring.h"

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/hex.hpp>

#include "common/base/text.h"
#include "common/config/text_file.h"

namespace croupier {
namespace {

constexpr std::size_t kLeastSecretSize = 16;
constexpr std::string_view kVersion = "croupier1";

std::string Hex(std::string_view bytes) { return boost::algorithm::hex_lower(std::string(bytes)); }

std::string Sign(const std::string& secret, std::string_view text) {
  std::array<unsigned char, 32> mac{};
  CROUPIER_CHECK(::HMAC(::EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
                        reinterpret_cast<const unsigned char*>(text.data()), text.size(), mac.data(), nullptr));
  return Hex({reinterpret_cast<const char*>(mac.data()), mac.size()});
}

// It starts otherwise than a token, so neither can pass for the other.
std::string GrantText(const std::string& user, ShuffleKey shuffle) {
  return fmt::format("grant1.{}.{}", shuffle.ToString(), user);
}

}  // namespace

Result<Keyring> Keyring::Parse(const std::string& file) {
  Keyring keyring;
  if (const Result<std::string> text = DecodeText(file); text.ok()) keyring.secrets_ = Split(*text, '\n');
  if (keyring.secrets_.empty() || !std::ranges::all_of(keyring.secrets_, IsPrintable)) {
    keyring.secrets_ = {file};
  } else {
    // Comments, and the frame of a PEM file, could be guessed.
    std::erase_if(keyring.secrets_,
                  [](const std::string& line) { return line.starts_with('#') || line.starts_with("-----"); });
  }
  if (keyring.secrets_.empty()) keyring.secrets_ = {""};
  for (const std::string& secret : keyring.secrets_) {
    if (secret.size() >= kLeastSecretSize && !Split(secret, '\n').empty()) continue;
    return Status(
        Code::kInvalid,
        fmt::format("each secret needs at least {} bytes; make one with `openssl rand -hex 32`", kLeastSecretSize));
  }
  return keyring;
}

Result<std::shared_ptr<Watched<Keyring>>> Keyring::Watch(const std::filesystem::path& path, ChangeListener listener) {
  const auto parse = [path](const std::vector<std::string>& files) -> Result<Keyring> {
    Result<Keyring> keyring = Parse(files.front());
    RETURN_IF_ERROR(keyring.status().WithContext(Quoted(path.native())));
    return keyring;
  };
  return Watched<Keyring>::Open({path}, parse, std::move(listener));
}

std::string Keyring::Issue(const Caller& caller, Time expiry) const {
  const std::string claims = fmt::format("{}.{}{}.{}", kVersion, static_cast<char>(caller.kind), Hex(caller.user),
                                         expiry.time_since_epoch().count());
  return claims + "." + Sign(secrets_.front(), claims);
}

Result<Caller> Keyring::Verify(std::string_view token, Time now) const {
  if (token.empty()) {
    return Status(Code::kDenied,
                  "this cluster needs a token; get one from `croupier token`, and name its file with "
                  "--token-file or CROUPIER_TOKEN_FILE");
  }
  const std::vector<std::string> parts = Split(token, '.');
  const std::size_t dot = token.rfind('.');
  if (parts.size() != 4 || parts[0] != kVersion || !IsSigned(token.substr(0, dot), token.substr(dot + 1))) {
    return Status(Code::kDenied, "the token is damaged, or was not made with this cluster's secret");
  }
  // The rest is as Issue wrote it, unless someone who has the secret made it by hand.
  try {
    if (const auto late = now - Time(std::chrono::seconds(std::stoll(parts[2]))); late.count() >= 0) {
      return Status(Code::kDenied,
                    fmt::format("the token expired {}s ago; get a new one from `croupier token`", late.count()));
    }
    Caller caller{static_cast<Caller::Kind>(parts[1].front()), boost::algorithm::unhex(parts[1].substr(1))};
    if (!caller.is_user() || CheckName("user name", caller.user).ok()) return caller;
  } catch (const std::exception&) {
  }
  return Status(Code::kDenied, "the token is malformed");
}

std::string Keyring::Grant(const std::string& user, ShuffleKey shuffle) const {
  return Sign(secrets_.front(), GrantText(user, shuffle));
}

bool Keyring::IsGranted(const std::string& user, ShuffleKey shuffle, std::string_view grant) const {
  return IsSigned(GrantText(user, shuffle), grant);
}

bool Keyring::IsSigned(std::string_view text, std::string_view signature) const {
  return std::ranges::any_of(secrets_, [&](const std::string& secret) {
    const std::string expected = Sign(secret, text);
    return signature.size() == expected.size() &&
           ::CRYPTO_memcmp(signature.data(), expected.data(), expected.size()) == 0;
  });
}

}  // namespace croupier
