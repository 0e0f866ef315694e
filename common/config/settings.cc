#include "common/config/settings.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "common/base/text.h"

namespace croupier {
namespace {

constexpr std::string_view kNone = "none";

bool IsUnder(std::string_view key, std::string_view section) {
  return key.size() > section.size() && key.starts_with(section) && key[section.size()] == '.';
}

std::string_view LastPart(std::string_view key) { return key.substr(key.rfind('.') + 1); }

// Levenshtein's, blind to case.
std::size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char c : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replace = diagonal + (std::tolower(c) == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replace, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

// A near spelling of the whole key or, for a key in the wrong section, of its last part.
const SettingEntry* Nearest(const std::deque<SettingEntry>& entries, std::string_view key) {
  const SettingEntry* nearest = nullptr;
  std::size_t least = std::string_view::npos;
  for (const SettingEntry& entry : entries) {
    const std::string_view name = LastPart(entry.key);
    const std::size_t distance = EditDistance(key, entry.key);
    const bool plausible = distance <= std::max<std::size_t>(2, name.size() / 3) ||
                           EditDistance(LastPart(key), name) <= name.size() / 4 ||
                           (LastPart(key).size() >= 3 && name.find(LastPart(key)) != std::string_view::npos) ||
                           LastPart(key).find(name) != std::string_view::npos;
    if (plausible && distance < least) {
      nearest = &entry;
      least = distance;
    }
  }
  return nearest;
}

bool AsksForDerived(const SettingEntry& entry, const Assignment* given) {
  return entry.derive && (given == nullptr || (given->words.size() == 1 && IsAuto(given->words.front())));
}

Status Assign(const SettingEntry& entry, const Assignment* given) {
  if (given == nullptr) {
    if (!entry.required) return {};
    return {Code::kInvalid,
            fmt::format("this setting is required; put it in the --config file, or pass --set {}=VALUE", entry.key)};
  }
  if (given->is_list && !entry.is_list) {
    return {Code::kInvalid, fmt::format("a list is the wrong type; write one value ({})", entry.type_name)};
  }
  if (given->words.empty()) {
    if (entry.default_text == kNone) return {};
    return {Code::kInvalid, fmt::format("no value is given (to YAML, a lone ~ is none); write one ({}){}",
                                        entry.type_name, entry.required ? "" : ", or leave the key out")};
  }
  return AsksForDerived(entry, given) ? Status() : entry.parse(given->words);
}

// A YAML::Node is a reference, so this changes the caller's tree.
void Put(YAML::Node parent, std::string_view key, const YAML::Node& value) {
  const std::string head(key.substr(0, key.find('.')));
  if (head.size() == key.size()) {
    parent[head] = value;
  } else {
    Put(parent[head], key.substr(head.size() + 1), value);
  }
}

}  // namespace

void Settings::AddForeignSection(std::string section, std::string program) {
  foreign_sections_.emplace_back(std::move(section), std::move(program));
}

Status Settings::Apply(const std::vector<Assignment>& assignments) {
  std::map<const SettingEntry*, const Assignment*> given;
  for (const Assignment& assignment : assignments) {
    if (const SettingEntry* entry = Find(assignment.key)) {
      given[entry] = &assignment;
    } else if (!IsSection(assignment.key) || !assignment.words.empty()) {
      return RefuseUnknown(assignment).WithContext(assignment.origin);
    }
  }
  const auto place = [&given](const SettingEntry& entry) {
    return given[&entry] == nullptr ? entry.key : fmt::format("{}: {}", given[&entry]->origin, entry.key);
  };
  // What is wrong is reported before what is missing.
  for (const bool is_given : {true, false}) {
    for (const SettingEntry& entry : entries_) {
      if ((given[&entry] != nullptr) != is_given) continue;
      RETURN_IF_ERROR(Assign(entry, given[&entry]).WithContext(place(entry)));
    }
  }
  for (const SettingEntry& entry : entries_) {
    if (AsksForDerived(entry, given[&entry])) RETURN_IF_ERROR(entry.derive().WithContext(place(entry)));
  }
  for (const SettingEntry& entry : entries_) {
    for (const auto& check : entry.checks) RETURN_IF_ERROR(check().WithContext(place(entry)));
  }
  return {};
}

std::string Settings::ToYaml() const {
  const YAML::Node root(YAML::NodeType::Map);
  for (const SettingEntry& entry : entries_) {
    const Words words = entry.format();
    if (words.empty()) {
      Put(root, entry.key, YAML::Node(YAML::NodeType::Null));
    } else {
      Put(root, entry.key, entry.is_list ? YAML::Node(words) : YAML::Node(words.front()));
    }
  }
  return YAML::Dump(root) + "\n";
}

std::string Settings::Describe() const {
  std::string text;
  for (const SettingEntry& entry : entries_) {
    text +=
        fmt::format("  {} ({}; default: {})\n      {}\n", entry.key, entry.type_name, entry.default_text, entry.help);
  }
  return text;
}

SettingEntry* Settings::Insert(SettingEntry entry) {
  CROUPIER_CHECK(Find(entry.key) == nullptr && !IsSection(entry.key));
  entry.default_text = fmt::format("{}", fmt::join(entry.format(), ","));
  if (entry.default_text.empty()) entry.default_text = kNone;
  return &entries_.emplace_back(std::move(entry));
}

const SettingEntry* Settings::Find(std::string_view key) const {
  const auto entry = std::ranges::find(entries_, key, &SettingEntry::key);
  return entry == entries_.end() ? nullptr : &*entry;
}

bool Settings::IsSection(const std::string& key) const {
  return std::ranges::any_of(entries_, [&key](const SettingEntry& entry) { return IsUnder(entry.key, key); });
}

Status Settings::RefuseUnknown(const Assignment& assignment) const {
  const std::string& key = assignment.key;
  for (const auto& [section, program] : foreign_sections_) {
    if (key != section && !IsUnder(key, section)) continue;
    return {Code::kInvalid,
            fmt::format("key {} is for {}; give each daemon only its own settings", Quoted(key), program)};
  }
  for (const SettingEntry& entry : entries_) {
    if (IsUnder(entry.key, key)) {
      return {Code::kInvalid,
              fmt::format("{} is a section and takes no value; set a key in it, such as {}", Quoted(key), entry.key)};
    }
    if (IsUnder(key, entry.key)) {
      return {Code::kInvalid, fmt::format("{} takes a value ({}), not a key such as {}; check the indentation",
                                          entry.key, entry.type_name, Quoted(key.substr(entry.key.size() + 1)))};
    }
  }
  if (const SettingEntry* nearest = Nearest(entries_, key)) {
    return {Code::kInvalid, fmt::format("unknown key {}; did you mean {}?", Quoted(key), Quoted(nearest->key))};
  }
  return {Code::kInvalid, fmt::format("unknown key {}; --help lists the keys", Quoted(key))};
}

}  // namespace croupier
