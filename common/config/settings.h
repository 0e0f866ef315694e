// A program's settings. Each part binds its own keys to the fields of its own options:
//
//   settings.Add("master.worker_timeout", &options.worker_timeout, "Silence after which a worker counts as lost.")
//       .AtLeast(std::chrono::seconds(1));
//   settings.Add("worker.dirs", &options.dirs, "Data directories, one per disk.").Required();
//   settings.Add("worker.memory", &options.memory, "Limit for the whole process.").Derived(MemoryFromCgroup);
//
// What a field holds when it is added is its default. Fields must outlive the Settings. Not thread-safe.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/base/status.h"
#include "common/config/setting_type.h"

namespace croupier {

// One key's value as a file or a flag gave it.
struct Assignment {
  std::string key;
  Words words;           // None for a key without a value, or an empty list.
  bool is_list = false;  // Written as a YAML sequence.
  std::string origin;    // "worker.yaml:7" or "--set".
};

// A setting with its type erased.
struct SettingEntry {
  std::string key;
  std::string help;
  std::string type_name;
  std::string default_text;
  bool is_list = false;
  bool required = false;
  std::function<Status(const Words&)> parse;
  std::function<Words()> format;
  std::function<Status()> derive;
  std::vector<std::function<Status()>> checks;
};

// Refines the setting that was just added.
template <typename T>
class Setting {
 public:
  Setting(SettingEntry* entry, T* field) : entry_(entry), field_(field) {}

  Setting& Required() {
    entry_->required = true;
    entry_->default_text = "required";
    return *this;
  }

  // Makes "auto" the default. `derive` may read all given settings, and the derived ones that were added earlier.
  // It also runs for --check-config, so it must create nothing.
  Setting& Derived(std::function<Result<T>()> derive) {
    entry_->default_text = "auto";
    entry_->derive = [field = field_, derive = std::move(derive)]() -> Status {
      ASSIGN_OR_RETURN(*field, derive());
      return {};
    };
    return *this;
  }

  // Runs on the final value once every field is set. The key and its origin are put before the message.
  Setting& Check(std::function<Status(const T&)> check) {
    entry_->checks.push_back([field = field_, check = std::move(check)] { return check(*field); });
    return *this;
  }

  // For sizes and durations.
  Setting& AtLeast(T least) {
    return Check([least](const T& value) {
      if (value >= least) return Status();
      const auto format = TypeOf(&least).format;
      return Status(Code::kInvalid, format(value).front() + " is too small; use at least " + format(least).front());
    });
  }

 private:
  SettingEntry* entry_;
  T* field_;
};

class Settings {
 public:
  // For the field types that TypeOf knows. `help` is one or two sentences.
  template <typename T>
  Setting<T> Add(std::string key, T* field, std::string help) {
    return Add(std::move(key), field, TypeOf(field), std::move(help));
  }

  // For HostType(), ChoiceType(...) or a type of the caller's own.
  template <typename T>
  Setting<T> Add(std::string key, T* field, SettingType<T> type, std::string help) {
    SettingEntry entry{.type_name = type.name, .is_list = type.is_list};
    entry.key = std::move(key);
    entry.help = std::move(help);
    entry.parse = [field, parse = std::move(type.parse)](const Words& words) -> Status {
      ASSIGN_OR_RETURN(*field, parse(words));
      return {};
    };
    entry.format = [field, format = std::move(type.format)] { return format(*field); };
    return Setting<T>(Insert(std::move(entry)), field);
  }

  // Has keys under `section` refused as those of `program`, rather than as unknown.
  void AddForeignSection(std::string section, std::string program);

  // Sets the fields, derives what is left to derive, and runs the checks. Of two assignments to one key the later
  // wins. Only a setting whose default is none may be left without a value. Fails with kInvalid.
  Status Apply(const std::vector<Assignment>& assignments);

  // The fields' present values, as a file that loads to the same values.
  std::string ToYaml() const;

  // For --help: two lines for each setting, with its key, type and default, and then its help.
  std::string Describe() const;

 private:
  SettingEntry* Insert(SettingEntry entry);
  const SettingEntry* Find(std::string_view key) const;
  bool IsSection(const std::string& key) const;
  Status RefuseUnknown(const Assignment& assignment) const;

  std::deque<SettingEntry> entries_;
  std::vector<std::pair<std::string, std::string>> foreign_sections_;
};

}  // namespace croupier
