#include "common/config/text_file.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <cerrno>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/base/unique_fd.h"
#include "common/config/units.h"

namespace croupier {
namespace {

using namespace std::string_view_literals;

Result<std::string> ReadBytes(const std::filesystem::path& path) {
  const UniqueFd fd(static_cast<int>(TEMP_FAILURE_RETRY(::open(path.c_str(), O_RDONLY | O_CLOEXEC))));
  if (!fd) return Status::FromErrno(errno, "cannot open the configuration file");
  std::string bytes(kMaxConfigFileSize + 1, '\0');
  for (std::size_t size = 0; size < bytes.size();) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(fd.get(), bytes.data() + size, bytes.size() - size));
    if (count < 0) return Status::FromErrno(errno, "cannot read the configuration file");
    if (count == 0) return bytes.substr(0, size);
    size += count;
  }
  return Status(Code::kInvalid,
                fmt::format("the file is above the limit of {} for a configuration; is it the right one?",
                            FormatBytes({kMaxConfigFileSize})));
}

template <typename Unit>
Result<std::string> FromWide(std::string bytes, bool big_endian) {
  const Status damaged(Code::kInvalid, fmt::format("the file is damaged UTF-{}; save it as UTF-8", 8 * sizeof(Unit)));
  if (bytes.size() % sizeof(Unit) != 0) return damaged;
  std::basic_string<Unit> units;
  for (char* unit = bytes.data(); unit != bytes.data() + bytes.size(); unit += sizeof(Unit)) {
    if (big_endian) std::reverse(unit, unit + sizeof(Unit));
    units += Load<Unit>(unit);
  }
  try {
    return boost::locale::conv::utf_to_utf<char>(units, boost::locale::conv::stop);
  } catch (const boost::locale::conv::conversion_error&) {
    return damaged;
  }
}

// As YAML 1.2 says: by the byte order mark, or else by the zeros around a first character that is ASCII.
Result<std::string> ToUtf8(const std::string& bytes) {
  const std::string_view after_first = std::string_view(bytes).substr(bytes.empty() ? 0 : 1);
  if (bytes.starts_with("\0\0"sv)) return FromWide<char32_t>(bytes, true);
  if (bytes.starts_with("\xff\xfe\0\0"sv) || after_first.starts_with("\0\0\0"sv)) {
    return FromWide<char32_t>(bytes, false);
  }
  if (bytes.starts_with("\xfe\xff") || bytes.starts_with('\0')) return FromWide<char16_t>(bytes, true);
  if (bytes.starts_with("\xff\xfe") || after_first.starts_with('\0')) return FromWide<char16_t>(bytes, false);
  return bytes;
}

}  // namespace

Result<std::string> DecodeText(const std::string& bytes) {
  ASSIGN_OR_RETURN(const std::string utf8, ToUtf8(bytes));
  if (utf8.find('\0') != std::string::npos) {
    return Status(Code::kInvalid, "the file is not text; a configuration is YAML, best saved as UTF-8");
  }
  constexpr std::string_view kByteOrderMark = "\ufeff";
  std::string text;
  for (std::string_view rest = utf8; !rest.empty();) {
    if (rest.starts_with(kByteOrderMark) && (text.empty() || text.back() == '\n')) {
      rest.remove_prefix(kByteOrderMark.size());  // Files joined by `cat` have one each.
      continue;
    }
    if (!rest.starts_with("\r\n")) text += rest.front() == '\r' ? '\n' : rest.front();
    rest.remove_prefix(1);
  }
  return text;
}

Result<std::string> ReadTextFile(const std::filesystem::path& path) {
  Result<std::string> text = ReadBytes(path);
  if (text.ok()) text = DecodeText(*text);
  if (text.ok()) return text;
  return Status(Code::kInvalid, text.status().message()).WithContext(Escaped(path.native()));
}

}  // namespace croupier
