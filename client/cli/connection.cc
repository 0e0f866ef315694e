#include "client/cli/connection.h"

#include "client/cli/options.h"

namespace croupier::cli {
namespace {

// "1,4-9", from ascending numbers.
std::string ListRanges(const std::vector<std::uint32_t>& numbers) {
  std::string list;
  for (std::size_t first = 0; first < numbers.size();) {
    std::size_t last = first;
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    list += (first == 0 ? "" : ",") + std::to_string(numbers[first]);
    if (last > first) list += "-" + std::to_string(numbers[last]);
    first = last + 1;
  }
  return list;
}

}  // namespace

std::vector<Option> Connection::After(std::vector<Option> options) {
  options.push_back({.name = "--master",
                     .value = "HOST:PORT[,...]",
                     .help = "The masters (default: $CROUPIER_MASTER, else " + ToString(masters) + ")",
                     .set = [this](std::string_view text) -> Status {
                       ASSIGN_OR_RETURN(masters, ParseHostPorts(text));
                       return {};
                     },
                     .variable = "CROUPIER_MASTER"});
  options.push_back(TimeoutOption(timeout));
  return options;
}

Client Connection::Open(const std::string& application) const {
  return Client({.application = application, .masters = ToString(masters), .timeout = timeout});
}

Status ToStatus(const Error& error) {
  std::string message = error.what();
  if (!error.lost_maps().empty()) message += "\nmaps to run again: " + ListRanges(error.lost_maps());
  return Status::FromWire(error.code(), std::move(message));
}

}  // namespace croupier::cli
