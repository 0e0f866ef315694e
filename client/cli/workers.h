// The workers that a command is about: the one that --worker names, or all that are not lost.
#pragma once

#include <functional>
#include <optional>

#include "client/cli/admin_client.h"
#include "client/cli/connection.h"
#include "common/base/ids.h"

namespace croupier::cli {

struct Worker {
  std::string id;
  AdminClient admin;
};

struct WorkerChoice {
  Connection connection;
  std::optional<WorkerId> only;

  // A command's own options, and then those that set this object.
  std::vector<Option> After(std::vector<Option> options);
  // Never none.
  Result<std::vector<Worker>> Find() const;
};

// Calls `action` with each index, several at a time. One failure stops no other, and all of them are reported.
Status ForEach(const std::vector<Worker>& workers, const std::function<Status(std::size_t)>& action);

}  // namespace croupier::cli
