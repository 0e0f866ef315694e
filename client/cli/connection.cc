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
  options.push_back({.name = "--token-file",
                     .value = "FILE",
                     .help = "From `croupier token` (default: $CROUPIER_TOKEN_FILE)",
                     .set = TextSetter(token_file),
                     .variable = "CROUPIER_TOKEN_FILE"});
  options.push_back({.name = "--tls-ca-file",
                     .value = "FILE",
                     .help = "Use TLS, and trust these (default: $CROUPIER_TLS_CA_FILE)",
                     .set = TextSetter(tls_ca_file),
                     .variable = "CROUPIER_TLS_CA_FILE"});
  return options;
}

Option Connection::TagsOption() {
  return {"--tags", "TAG[,...]", "Use only workers that have all of these tags", TextSetter(worker_tags)};
}

Result<Credentials> Connection::OpenCredentials() const { return Credentials::FromFiles(token_file, tls_ca_file); }

std::vector<Option> Connection::IgnoredAfter(std::vector<Option> options) {
  const std::size_t own = options.size();
  options = After(std::move(options));
  for (Option& option : std::span(options).subspan(own)) option = {option.name, option.value, "Ignored", option.set};
  return options;
}

Client Connection::Open(const std::string& application) const {
  return Client({.application = application,
                 .masters = ToString(masters),
                 .timeout = timeout,
                 .token_file = token_file,
                 .tls_ca_file = tls_ca_file,
                 .worker_tags = worker_tags});
}

Result<std::unique_ptr<MasterClient>> Connection::OpenMaster() const {
  std::vector<std::string> addresses(masters.size());
  std::ranges::transform(masters, addresses.begin(), &HostPort::ToString);
  ASSIGN_OR_RETURN(Credentials credentials, OpenCredentials());
  return MasterClient::Create(addresses, std::move(credentials));
}

Status ToStatus(const Error& error) {
  std::string message = error.what();
  if (!error.lost_maps().empty()) message += "\nmaps to run again: " + ListRanges(error.lost_maps());
  return Status::FromWire(error.code(), std::move(message));
}

}  // namespace croupier::cli
