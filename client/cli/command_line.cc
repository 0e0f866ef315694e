#include "client/cli/command_line.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdlib>

#include "client/cli/output.h"
#include "common/base/text.h"

namespace croupier::cli {
namespace {

constexpr const char* kFooter =
    "`croupier COMMAND --help` describes a command.\n"
    "Exit status: 0 done; 1 failed; 2 wrong usage or configuration; 3 shuffle data is lost.";

// CLI11 only splits the command line. Values stay text until `Apply`.
void Declare(const Usage& usage, CLI::App& program) {
  CLI::App& parser = *program.add_subcommand(usage.name, usage.summary)->group("Commands")->footer(usage.details);
  for (const Option& option : usage.options) {
    if (option.name.starts_with('-') && option.value.empty()) {
      parser.add_flag(option.name, option.help)->disable_flag_override();
      continue;
    }
    parser.add_option(option.name, option.help)
        ->type_name(option.value)
        ->required(option.required)
        ->multi_option_policy(option.repeatable ? CLI::MultiOptionPolicy::TakeAll : CLI::MultiOptionPolicy::Throw);
  }
}

Status Apply(const Option& option, const std::vector<std::string>& given) {
  if (given.size() > 1 && !option.repeatable) return {Code::kInvalid, option.name + " is given more than once"};
  for (const std::string& text : given) RETURN_IF_ERROR(option.set(text).WithContext(option.name));
  if (!given.empty() || option.variable.empty()) return {};
  const char* text = std::getenv(option.variable.c_str());  // NOLINT(concurrency-mt-unsafe): no threads yet.
  return text == nullptr || *text == '\0' ? Status() : option.set(text).WithContext(option.variable);
}

Status CheckCommandName(int argc, char** argv, const std::vector<Usage>& usages) {
  const std::string_view word = argc > 1 ? argv[1] : "";
  if (word == "-h" || word == "--help" || word == "--version") return {};
  std::string names;
  for (const Usage& usage : usages) {
    if (usage.name == word) return {};
    names += (names.empty() ? "" : ", ") + usage.name;
  }
  std::string problem = "unknown command " + Quoted(word);
  if (word.empty()) problem = "a command is needed";
  if (word.starts_with('-')) problem = Quoted(word) + " must come after a command";
  return {Code::kInvalid, fmt::format("{}; the commands are {}. See `croupier --help`", problem, names)};
}

}  // namespace

Result<Command*> ParseCommandLine(int argc, char** argv, std::span<const std::unique_ptr<Command>> commands) {
  CLI::App program("Croupier, a remote shuffle service", "croupier");
  program.set_version_flag("--version", "croupier " CROUPIER_VERSION, "Print the version and exit");
  program.require_subcommand(1)->footer(kFooter);
  program.get_formatter()->column_width(34);
  program.get_formatter()->label("SUBCOMMAND", "COMMAND");
  program.get_formatter()->label("Positionals", "Arguments");
  program.get_formatter()->label("REQUIRED", "(required)");

  std::vector<Usage> usages;
  for (const auto& command : commands) Declare(usages.emplace_back(command->Describe()), program);
  RETURN_IF_ERROR(CheckCommandName(argc, argv, usages));

  try {
    program.parse(argc, argv);
  } catch (const CLI::Success& answer) {
    const bool version = dynamic_cast<const CLI::CallForVersion*>(&answer) != nullptr;
    RETURN_IF_ERROR(Print(version ? program.version() + "\n" : program.help()));
    return static_cast<Command*>(nullptr);
  } catch (const CLI::ParseError& error) {
    return Status(Code::kInvalid, fmt::format("{}; see `croupier {} --help`", Escaped(error.what()), argv[1]));
  }

  const CLI::App& parser = *program.get_subcommands().front();
  const auto usage = std::ranges::find(usages, parser.get_name(), &Usage::name);
  for (const Option& option : usage->options) RETURN_IF_ERROR(Apply(option, parser.get_option(option.name)->results()));
  return commands[static_cast<std::size_t>(usage - usages.begin())].get();
}

}  // namespace croupier::cli
