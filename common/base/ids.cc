#include "common/base/ids.h"

#include <fmt/core.h>
#include <sys/random.h>

#include <cerrno>
#include <charconv>

#include "common/base/limits.h"
#include "common/base/text.h"

namespace croupier {
namespace {

std::optional<std::uint64_t> ParseHex(std::string_view digits) {
  std::uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value, 16);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

}  // namespace

std::string ShuffleKey::ToString() const { return fmt::format("{:016x}{:016x}", era, serial); }

std::optional<ShuffleKey> ShuffleKey::Parse(std::string_view text) {
  if (text.size() != 32) return std::nullopt;
  const auto era = ParseHex(text.substr(0, 16));
  const auto serial = ParseHex(text.substr(16));
  if (!era || !serial) return std::nullopt;
  return ShuffleKey{*era, *serial};
}

std::string ToString(WorkerId id) { return fmt::format("w-{:012x}", static_cast<std::uint64_t>(id)); }

Result<WorkerId> ParseWorkerId(std::string_view text) {
  if (text.size() == 14 && text.starts_with("w-")) {
    if (const auto value = ParseHex(text.substr(2))) return WorkerId{*value};
  }
  return Status(Code::kInvalid, fmt::format("{} is not a worker id; `croupier status` lists them", Quoted(text)));
}

WorkerId NewWorkerId() {
  constexpr std::uint64_t kIds = (std::uint64_t{1} << 48) - 1;
  return WorkerId{1 + RandomId() % kIds};
}

std::string ToString(ClusterId id) { return fmt::format("c-{:016x}", static_cast<std::uint64_t>(id)); }

std::uint64_t RandomId() {
  std::uint64_t value = 0;
  while (value == 0) CROUPIER_CHECK(::getrandom(&value, sizeof value, 0) == sizeof value || errno == EINTR);
  return value;
}

Status CheckName(std::string_view what, std::string_view name) {
  if (!name.empty() && name.size() <= 64 && IsPrintable(name) && name.find_first_of(" ,") == std::string_view::npos)
    return {};
  return {Code::kInvalid, fmt::format("{} is no {}; use 1 to 64 bytes of printable UTF-8 without spaces or commas",
                                      Quoted(name), what)};
}

Status CheckApplicationId(std::string_view id) {
  if (id.empty()) return {Code::kInvalid, "the application id is empty"};
  if (id.size() > kMaxApplicationIdSize) {
    return {Code::kInvalid,
            fmt::format("the application id has {} bytes; the limit is {}", id.size(), kMaxApplicationIdSize)};
  }
  if (!IsPrintable(id) || id.find('/') != std::string_view::npos) {
    return {Code::kInvalid, fmt::format("application id {} must be printable UTF-8 without '/'", Quoted(id))};
  }
  return {};
}

}  // namespace croupier
