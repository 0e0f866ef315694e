#include "client/cli/connection.h"

#include <algorithm>

#include "client/cli/options.h"
#include "common/base/text.h"
#include "common/rpc/master_client.h"

namespace croupier::cli {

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

std::vector<Option> Connection::IgnoredAfter(std::vector<Option> options) {
  const std::size_t own = options.size();
  options = After(std::move(options));
  for (Option& option : std::span(options).subspan(own)) option = {option.name, option.value, "Ignored", option.set};
  return options;
}

Client Connection::Open(const std::string& application) const {
  return Client({.application = application, .masters = ToString(masters), .timeout = timeout});
}

Result<std::unique_ptr<MasterClient>> Connection::OpenMaster() const {
  std::vector<std::string> addresses(masters.size());
  std::ranges::transform(masters, addresses.begin(), &HostPort::ToString);
  return MasterClient::Create(addresses);
}

Status ToStatus(const Error& error) {
  std::string message = error.what();
  if (!error.lost_maps().empty()) message += "\nmaps to run again: " + ListRanges(error.lost_maps());
  return Status::FromWire(error.code(), std::move(message));
}

}  // namespace croupier::cli
