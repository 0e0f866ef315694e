#include "common/config/source.h"

#include <fmt/core.h>
#include <yaml-cpp/emitterstyle.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <cctype>
#include <map>
#include <sstream>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/config/text_file.h"
#include "common/net/address.h"

namespace croupier {
namespace {

// Names the place of a line, counted from 0.
using Origin = std::function<std::string(int line)>;

// Collects assignments from the parser's events. Unlike a YAML::Node tree, these show repeated keys, and cannot
// form cycles. After the first failure it ignores the rest.
class Flattener final : public YAML::EventHandler {
 public:
  // The document is the value of `root`, which is empty for a file.
  Flattener(std::string root, Origin origin) : origin_(std::move(origin)), value_{.key = std::move(root)} {
    value_.origin = origin_(0);
  }

  const Status& status() const { return status_; }
  int document_line() const { return document_line_; }
  std::vector<Assignment> Take() { return std::move(assignments_); }

  void OnDocumentStart(const YAML::Mark& mark) override { document_line_ = mark.line; }
  void OnDocumentEnd() override { finished_ = started_; }

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const bool empty_document = sections_.empty() && !value_.is_list && (finished_ || value_.key.empty());
    if (empty_document || !Begin(mark)) return;
    if (wants_key_) return Fail(mark, "a key is missing; write KEY: VALUE, and put an IPv6 address in quotes");
    if (value_.is_list) return Fail(mark, "an item of the list is empty (to YAML, so is a lone ~); write its value");
    EndValue(anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor, const std::string& word) override {
    if (!Begin(mark)) return;
    if (wants_key_) return BeginValue(mark, word);
    if (value_.key.empty()) return Fail(mark, fmt::format("{} is no setting; write KEY: VALUE", Quoted(word)));
    if (!IsPrintable(word)) {
      return Fail(mark, fmt::format("{} is not one line of printable UTF-8; retype it, and save the file as UTF-8",
                                    Quoted(word)));
    }
    if (anchor != YAML::NullAnchor) anchors_[anchor] = {.words = {word}};
    AddWord(mark, word);
    if (!value_.is_list) EndValue(YAML::NullAnchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!Begin(mark)) return;
    const auto named = anchors_.find(anchor);
    if (wants_key_ || named == anchors_.end()) return Fail(mark, "an alias may stand only for a value; write it out");
    for (const std::string& word : named->second.words) AddWord(mark, word);
    if (value_.is_list) return;
    value_.is_list = named->second.is_list;
    EndValue(YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    if (!Begin(mark)) return;
    if (wants_key_ || value_.key.empty() || value_.is_list) return FailNesting(mark);
    value_.is_list = true;
    list_anchor_ = anchor;
  }

  void OnSequenceEnd() override {
    if (status_.ok()) EndValue(list_anchor_);
  }

  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {
    if (!Begin(mark)) return;
    if (wants_key_ || value_.is_list) return FailNesting(mark);
    sections_.push_back({value_, assignments_.size()});
    wants_key_ = true;
  }

  void OnMapEnd() override {
    if (!status_.ok()) return;
    const auto& [section, assignments_before] = sections_.back();
    if (assignments_.size() == assignments_before && !section.key.empty()) assignments_.push_back(section);
    sections_.pop_back();
    wants_key_ = !sections_.empty();
  }

 private:
  static constexpr std::size_t kLongestList = 1024;

  // Whether to go on with the node at `mark`.
  bool Begin(const YAML::Mark& mark) {
    if (finished_) Fail(mark, "a second YAML document starts here; remove the --- and join them");
    started_ = true;
    return status_.ok();
  }

  void BeginValue(const YAML::Mark& mark, const std::string& name) {
    const std::string& section = sections_.back().first.key;
    value_ = {.key = section.empty() ? name : section + "." + name, .origin = origin_(mark.line)};
    wants_key_ = false;
    Spend(mark, value_.key.size());
    if (name.empty()) return Fail(mark, "a key is empty; write KEY: VALUE");
    if (const auto [first, fresh] = lines_.try_emplace(value_.key, mark.line); !fresh) {
      Fail(mark, fmt::format("key {} is repeated from line {}; keep only one", Quoted(value_.key), first->second + 1));
    }
  }

  void AddWord(const YAML::Mark& mark, const std::string& word) {
    Spend(mark, word.size());
    if (value_.words.size() == kLongestList) Fail(mark, fmt::format("a list may have {} items at most", kLongestList));
    if (status_.ok()) value_.words.push_back(word);
  }

  void EndValue(YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = value_;
    assignments_.push_back(std::exchange(value_, {}));
    wants_key_ = !sections_.empty();
  }

  // Aliases and long section names multiply text, so the file's size alone is no bound.
  void Spend(const YAML::Mark& mark, std::size_t size) {
    spent_ += size + sizeof(std::string);
    if (spent_ > 2 * kMaxConfigFileSize) Fail(mark, "the file has far too many settings; is it the right one?");
  }

  void FailNesting(const YAML::Mark& mark) {
    Fail(mark, "a list or section is out of place; write KEY: VALUE or KEY: [ONE, TWO], with IPv6 addresses in quotes");
  }

  void Fail(const YAML::Mark& mark, std::string message) {
    if (status_.ok()) status_ = Status(Code::kInvalid, std::move(message)).WithContext(origin_(mark.line));
  }

  const Origin origin_;
  Status status_;
  std::vector<Assignment> assignments_;
  Assignment value_;                                          // The one being read.
  std::vector<std::pair<Assignment, std::size_t>> sections_;  // Open maps, and the assignments before each.
  YAML::anchor_t list_anchor_ = YAML::NullAnchor;             // Of the open list.
  std::map<std::string, int> lines_;
  std::map<YAML::anchor_t, Assignment> anchors_;
  std::size_t spent_ = 0;
  int document_line_ = 0;
  bool wants_key_ = false;
  bool started_ = false;
  bool finished_ = false;
};

// To YAML a no-break space is a letter. It is harmless only between a number and its unit.
bool HasStrayNoBreakSpace(std::string_view line) {
  constexpr std::string_view kSpace = "\u00a0";
  for (std::size_t at = line.find(kSpace); at != std::string_view::npos; at = line.find(kSpace, at + 1)) {
    const std::size_t next = at + kSpace.size();
    if (at == 0 || next == line.size()) return true;
    if (!std::isdigit(static_cast<unsigned char>(line[at - 1]))) return true;
    if (!std::isalpha(static_cast<unsigned char>(line[next]))) return true;
  }
  return false;
}

// What editors and pasting leave behind, and yaml-cpp misreads or reports as something else.
Status RefuseDebris(const std::string& text, const Origin& origin) {
  const std::size_t start = text.find_first_not_of(" \t\n");
  const bool is_json = start != std::string::npos && text[start] == '{';
  std::istringstream lines(text);
  std::string line;
  for (int number = 0; std::getline(lines, line); ++number) {
    const std::size_t content = line.find_first_not_of(" \t");
    if (content == std::string::npos || line[content] == '#') continue;
    const auto refuse = [&](const char* why) { return Status(Code::kInvalid, why).WithContext(origin(number)); };
    if (!is_json && line.find('\t') < content) return refuse("YAML forbids tabs in indentation; use spaces");
    if (line.compare(content, 3, "```") == 0) return refuse("``` is Markdown, not YAML; remove the line");
    if (HasStrayNoBreakSpace(std::string_view(line).substr(0, line.find(" #")))) {
      return refuse("the line has a no-break space (U+00A0), as pasted text often does; retype its spaces");
    }
  }
  return {};
}

Result<std::vector<Assignment>> ParseYaml(const std::string& text, std::string root, const Origin& origin) {
  RETURN_IF_ERROR(RefuseDebris(text, origin));
  // yaml-cpp overlooks an unclosed quote when a line end comes last.
  std::istringstream stream(text.substr(0, text.find_last_not_of(" \t\n") + 1));
  Flattener flattener(std::move(root), origin);
  const auto refuse = [&origin](int line, std::string_view reason) {
    const std::string message = fmt::format(
        "not valid YAML ({}); check the indentation, the quotes and the space after each colon, and put an "
        "IPv6 address in quotes",
        Escaped(reason));
    return Status(Code::kInvalid, message).WithContext(origin(std::max(line, 0)));
  };
  try {
    YAML::Parser parser(stream);
    // At a stray comma, yaml-cpp reports empty documents for ever.
    constexpr int kMostDocuments = 16;
    for (int count = 0; flattener.status().ok() && parser.HandleNextDocument(flattener); ++count) {
      if (count == kMostDocuments) return refuse(flattener.document_line(), "a stray comma or ---");
    }
  } catch (const YAML::Exception& error) {
    return refuse(error.mark.line, error.msg);
  }
  RETURN_IF_ERROR(flattener.status());
  return flattener.Take();
}

Result<std::vector<Assignment>> ParseOverride(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos) {
    return Status(Code::kInvalid, fmt::format("--set {} must be KEY=VALUE", Quoted(text)));
  }
  Assignment plain{.key = text.substr(0, equals), .origin = "--set"};
  const std::string value = text.substr(equals + 1);
  // YAML would take :: and [::1]:9097 for structure.
  if (value.find(':') != std::string::npos && (ParseHost(value).ok() || ParseHostPorts(value).ok())) {
    plain.words = {value};
    return std::vector{std::move(plain)};
  }
  auto parsed = ParseYaml(value, plain.key, [&plain](int) { return "--set " + Escaped(plain.key); });
  if (!parsed.ok()) return parsed;
  if (parsed->empty()) parsed->push_back(plain);
  for (Assignment& assignment : *parsed) assignment.origin = plain.origin;
  return parsed;
}

}  // namespace

Result<std::vector<Assignment>> ReadAssignments(const std::optional<std::filesystem::path>& file,
                                                const std::vector<std::string>& overrides) {
  std::vector<Assignment> all;
  if (file) {
    ASSIGN_OR_RETURN(const std::string text, ReadTextFile(*file));
    const Origin origin = [name = Escaped(file->native())](int line) { return fmt::format("{}:{}", name, line + 1); };
    ASSIGN_OR_RETURN(all, ParseYaml(text, "", origin));
  }
  for (const std::string& text : overrides) {
    ASSIGN_OR_RETURN(const auto some, ParseOverride(text));
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace croupier
