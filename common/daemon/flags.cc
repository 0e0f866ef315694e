#include "common/daemon/flags.h"

#include <CLI/CLI.hpp>

namespace croupier {

Result<DaemonFlags> ParseDaemonFlags(int argc, char** argv, const std::string& program, const std::string& summary,
                                     const std::string& epilogue, std::span<DaemonSwitch> switches) {
  DaemonFlags flags;
  std::string config;
  std::string ready_file;
  CLI::App app(summary, program);
  app.footer(epilogue);
  app.set_version_flag("--version", program + " " CROUPIER_VERSION, "Print the version and exit");
  const CLI::Option* config_option =
      app.add_option("--config", config, "Read settings from this YAML file")->type_name("FILE");
  app.add_option("--set", flags.overrides, "Set one key; the value is YAML and beats the file. Repeatable")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  app.add_flag("--check-config", flags.check_config, "Print the effective settings as YAML; start and create nothing");
  app.add_option("--ready-file", ready_file, "Write the id, pid and addresses here, as JSON, once serving")
      ->type_name("FILE");
  for (DaemonSwitch& own : switches) app.add_flag(own.name, own.given, own.help);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    flags.answer = app.help();
  } catch (const CLI::CallForVersion&) {
    flags.answer = app.version() + "\n";
  } catch (const CLI::ParseError& error) {
    return Status(Code::kInvalid, std::string(error.what()) + "; see --help");
  }
  if (config_option->count() != 0) flags.config = config;
  flags.ready_file = ready_file;
  return flags;
}

}  // namespace croupier
