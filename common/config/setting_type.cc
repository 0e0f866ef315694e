#include "common/config/setting_type.h"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>

#include "common/config/units.h"

namespace croupier {
namespace {

using Path = std::filesystem::path;

template <typename T, typename Parse, typename Format>
SettingType<T> Scalar(const char* name, Parse parse, Format format) {
  return {.name = name,
          .parse = [parse](const Words& words) -> Result<T> { return parse(words.front()); },
          .format = [format](const T& value) { return Words{format(value)}; }};
}

Status Refuse(std::string_view word, std::string_view reason) {
  return {Code::kInvalid, fmt::format("{} {}", Quoted(word), reason)};
}

Result<bool> ParseBool(const std::string& word) {
  const auto is = [&word](const char* spelling) { return ::strcasecmp(word.c_str(), spelling) == 0; };
  if (is("true") || is("yes") || is("on")) return true;
  if (is("false") || is("no") || is("off")) return false;
  return Refuse(word, "is neither true nor false; write one of those");
}

Result<Path> ParsePath(const std::string& word) {
  if (word.empty()) return Status(Code::kInvalid, "the path is empty; write a full path");
  if (word.starts_with('~')) {
    return Refuse(word, "starts with ~, which only a shell expands, and a daemon has no home; write the full path");
  }
  if (word.starts_with('$') || word.find("${") != std::string::npos) {
    return Refuse(word, "has a variable, which only a shell expands; write the full path");
  }
  for (const std::string_view joint : {",/", ";/", " /"}) {
    if (word.find(joint) != std::string::npos) return Refuse(word, "looks like several paths; a list is [/one, /two]");
  }
  std::error_code error;
  const Path absolute = std::filesystem::absolute(word, error);
  if (error) return Refuse(word, "is relative, and the working directory is gone; write the full path");
  // ".." stays: dropping it with its parent would be wrong after a symbolic link.
  Path path;
  for (const Path& part : absolute) {
    if (!part.empty() && part != ".") path /= part;
  }
  return path;
}

Result<std::vector<Path>> ParsePaths(const Words& words) {
  std::vector<Path> paths;
  for (const std::string& word : words) {
    ASSIGN_OR_RETURN(Path path, ParsePath(word));
    if (std::ranges::count(paths, path) != 0) return Refuse(word, "is listed twice; remove one");
    paths.push_back(std::move(path));
  }
  return paths;
}

Result<std::vector<HostPort>> ParseAddresses(const Words& words) {
  std::vector<HostPort> all;
  for (const std::string& word : words) {
    ASSIGN_OR_RETURN(const auto some, ParseHostPorts(word));
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace

SettingType<bool> TypeOf(const bool*) {
  return Scalar<bool>("true or false", ParseBool, [](bool value) { return value ? "true" : "false"; });
}

SettingType<std::string> TypeOf(const std::string*) {
  return Scalar<std::string>("text", std::identity(), std::identity());
}

SettingType<std::uint16_t> TypeOf(const std::uint16_t*) {
  return Scalar<std::uint16_t>("port", ParsePort, [](std::uint16_t port) { return std::to_string(port); });
}

SettingType<Bytes> TypeOf(const Bytes*) { return Scalar<Bytes>("size", ParseBytes, FormatBytes); }

SettingType<std::optional<Bytes>> TypeOf(const std::optional<Bytes>*) {
  const auto parse = [](const std::string& word) -> Result<std::optional<Bytes>> {
    if (IsAuto(word)) return std::optional<Bytes>();
    ASSIGN_OR_RETURN(const Bytes size, ParseBytes(word));
    return size;
  };
  const auto format = [](const std::optional<Bytes>& size) { return size ? FormatBytes(*size) : "auto"; };
  return Scalar<std::optional<Bytes>>("size", parse, format);
}

SettingType<Duration> TypeOf(const Duration*) { return Scalar<Duration>("duration", ParseDuration, FormatDuration); }

SettingType<Path> TypeOf(const Path*) {
  return {.name = "path",
          .parse = [](const Words& words) { return ParsePath(words.front()); },
          .format = [](const Path& path) { return path.empty() ? Words() : Words{path.string()}; }};
}

SettingType<std::vector<Path>> TypeOf(const std::vector<Path>*) {
  const auto format = [](const std::vector<Path>& paths) { return Words(paths.begin(), paths.end()); };
  return {.name = "list of paths", .is_list = true, .parse = ParsePaths, .format = format};
}

SettingType<std::vector<HostPort>> TypeOf(const std::vector<HostPort>*) {
  const auto format = [](const std::vector<HostPort>& addresses) {
    Words words;
    for (const HostPort& address : addresses) words.push_back(address.ToString());
    return words;
  };
  return {.name = "list of host:port", .is_list = true, .parse = ParseAddresses, .format = format};
}

SettingType<std::string> HostType() { return Scalar<std::string>("host", ParseHost, std::identity()); }

bool IsAuto(const std::string& word) { return ::strcasecmp(word.c_str(), "auto") == 0; }

}  // namespace croupier
