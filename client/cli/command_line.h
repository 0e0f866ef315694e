// Turns a command line into a command that is ready to run.
#pragma once

#include <memory>
#include <span>

#include "client/cli/command.h"

namespace croupier::cli {

// The chosen one of `commands`, with its options set; or null, once --help or --version is answered.
Result<Command*> ParseCommandLine(int argc, char** argv, std::span<const std::unique_ptr<Command>> commands);

}  // namespace croupier::cli
