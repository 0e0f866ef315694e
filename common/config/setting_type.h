// The kinds of value that a setting can have, and how each is read from and written as text.
#pragma once

#include <strings.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/clock.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/address.h"

namespace croupier {

// The text of a value: one word, or the items of a list.
using Words = std::vector<std::string>;

template <typename T>
struct SettingType {
  std::string name;  // As the reference shows it.
  bool is_list = false;
  std::function<Result<T>(const Words&)> parse;  // Gets one word or, for a list, one or more.
  std::function<Words(const T&)> format;         // No words for "not set".
};

// The usual type for a field. Only the pointer's type matters.
SettingType<bool> TypeOf(const bool*);
SettingType<std::string> TypeOf(const std::string*);
SettingType<std::uint16_t> TypeOf(const std::uint16_t*);  // A port.
SettingType<Bytes> TypeOf(const Bytes*);
SettingType<std::optional<Bytes>> TypeOf(const std::optional<Bytes>*);  // Empty is "auto", and the user resolves it.
SettingType<Duration> TypeOf(const Duration*);
SettingType<std::filesystem::path> TypeOf(const std::filesystem::path*);                            // Made absolute.
SettingType<std::vector<std::filesystem::path>> TypeOf(const std::vector<std::filesystem::path>*);  // No repeats.
SettingType<std::vector<HostPort>> TypeOf(const std::vector<HostPort>*);

// A host's name or numeric address.
SettingType<std::string> HostType();

// Whether `word` leaves a value to the program.
bool IsAuto(const std::string& word);

// One of a few words, each of which stands for a value. Case does not matter.
template <typename T>
SettingType<T> ChoiceType(const std::vector<std::pair<std::string, T>>& choices) {
  std::string names;
  for (const auto& choice : choices) names += (names.empty() ? "" : ", ") + choice.first;
  auto parse = [choices, names](const Words& words) -> Result<T> {
    for (const auto& [name, value] : choices) {
      if (::strcasecmp(name.c_str(), words.front().c_str()) == 0) return value;
    }
    return Status(Code::kInvalid, Quoted(words.front()) + " is not a choice; use one of " + names);
  };
  auto format = [choices](const T& chosen) -> Words {
    for (const auto& [name, value] : choices) {
      if (value == chosen) return {name};
    }
    return {};
  };
  return {.name = "one of " + names, .parse = std::move(parse), .format = std::move(format)};
}

}  // namespace croupier
