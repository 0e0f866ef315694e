#include "common/base/status.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace croupier {

Status Status::FromErrno(int error, std::string_view what) {
  Code code = Code::kIo;
  if (error == ENOENT) code = Code::kNotFound;
  if (error == ENOSPC || error == EDQUOT) code = Code::kNoSpace;
  return {code, fmt::format("{}: {}", what, std::generic_category().message(error))};
}

Status Status::FromWire(std::uint32_t code, std::string message) {
  const bool known = code <= static_cast<std::uint32_t>(Code::kOverQuota);
  return {known ? static_cast<Code>(code) : Code::kInternal, std::move(message)};
}

Status Status::WithContext(std::string_view context) const {
  if (ok()) return {};
  return {code_, fmt::format("{}: {}", context, message_)};
}

int ExitStatus(Code code) {
  switch (code) {
    case Code::kOk:
      return 0;
    case Code::kInvalid:
      return 2;
    case Code::kLost:
      return 3;
    default:
      return 1;
  }
}

void InvariantFailed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "{}:{}: broken invariant: {}\n", file, line, condition);
  std::abort();
}

}  // namespace croupier
