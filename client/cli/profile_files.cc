// croupier profile status, list and get

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "client/cli/options.h"
#include "client/cli/output.h"
#include "client/cli/profile_report.h"
#include "common/base/text.h"
#include "common/config/units.h"

namespace croupier::cli {
namespace {

using Json = nlohmann::ordered_json;

// Asks each worker, and prints what came as one table or one list, even after failures.
template <typename Reply>
class Survey : public Command {
 public:
  Status Run() override {
    ASSIGN_OR_RETURN(const std::vector<Worker> workers, choice_.Find());
    std::vector<std::optional<Reply>> replies(workers.size());
    Status asked = ForEach(workers, [&](std::size_t i) -> Status {
      ASSIGN_OR_RETURN(replies[i], (workers[i].admin.*ask_)());
      return {};
    });
    for (std::size_t i = 0; i < workers.size(); ++i) {
      if (replies[i]) Add(workers[i].id, *replies[i]);
    }
    RETURN_IF_ERROR(Print(json_ ? Json{{key_, list_}}.dump(2) + "\n" : FormatTable(table_)));
    return asked;
  }

 protected:
  Survey(Result<Reply> (AdminClient::*ask)() const, const char* key, std::vector<std::string> heading)
      : table_{std::move(heading)}, ask_(ask), key_(key) {}

  std::vector<Option> Options() { return choice_.After({JsonOption(json_)}); }
  virtual void Add(const std::string& worker, const Reply& reply) = 0;

  Table table_;
  Json list_ = Json::array();

 private:
  Result<Reply> (AdminClient::*const ask_)() const;
  const char* const key_;
  WorkerChoice choice_;
  bool json_ = false;
};

class StatusCommand final : public Survey<v1::ProfilerStatus> {
 public:
  StatusCommand()
      : Survey(&AdminClient::GetProfilerStatus, "workers",
               {"WORKER", "STATE", "OPTIONS", "DIRECTORY", "LAST FAILURE"}) {}
  Usage Describe() override { return {"profile status", "Show which workers are profiling", Options()}; }

 private:
  void Add(const std::string& worker, const v1::ProfilerStatus& status) override {
    const std::string state = status.running() ? "running" : status.enabled() ? "stopped" : "disabled";
    table_.push_back({worker, status.running() ? fmt::format("running for {}s", status.elapsed_ms() / 1000) : state,
                      Escaped(status.options()), Escaped(status.local_dir()),
                      status.problem().empty() ? "-" : Escaped(status.problem())});
    list_.push_back({{"id", worker},
                     {"state", state},
                     {"seconds", static_cast<double>(status.elapsed_ms()) / 1000},
                     {"options", status.options()},
                     {"local_dir", status.local_dir()},
                     {"problem", status.problem()}});
  }
};

class ListCommand final : public Survey<v1::ProfileList> {
 public:
  ListCommand() : Survey(&AdminClient::ListProfiles, "profiles", {"WORKER", "SIZE", "NAME"}) {}
  Usage Describe() override {
    return {"profile list", "List the profiles that the workers keep", Options(),
            "A name has the time of the profile's end, in UTC."};
  }

 private:
  void Add(const std::string& worker, const v1::ProfileList& profiles) override {
    for (const v1::ProfileList::File& file : profiles.files()) {
      table_.push_back({worker, DescribeBytes({file.bytes()}), Escaped(file.name())});
      list_.push_back({{"worker", worker}, {"name", file.name()}, {"bytes", file.bytes()}});
    }
  }
};

class GetCommand final : public Command {
 public:
  Usage Describe() override {
    return {"profile get", "Fetch profiles that the workers keep, merged into one",
            choice_.After(report_.After(
                {{"NAME", "", "All whose names contain this (default: each worker's newest)", TextSetter(name_)}})),
            "Example, for one hour on all workers: croupier profile get 20260131T14 --output slow.html"};
  }

  Status Run() override {
    ASSIGN_OR_RETURN(const std::vector<Worker> workers, choice_.Find());
    const auto choose = [this](const Worker& worker) -> Result<v1::ProfileList> {
      ASSIGN_OR_RETURN(const v1::ProfileList all, worker.admin.ListProfiles());
      v1::ProfileList chosen;
      for (const v1::ProfileList::File& file : all.files()) {
        if (name_.empty()) chosen.Clear();
        if (file.name().find(name_) != std::string::npos) *chosen.add_files() = file;
      }
      return chosen;
    };
    return Gather(workers, choose, report_);
  }

 private:
  WorkerChoice choice_;
  ProfileReport report_;
  std::string name_;
};

}  // namespace

std::unique_ptr<Command> NewProfileStatusCommand() { return std::make_unique<StatusCommand>(); }
std::unique_ptr<Command> NewProfileListCommand() { return std::make_unique<ListCommand>(); }
std::unique_ptr<Command> NewProfileGetCommand() { return std::make_unique<GetCommand>(); }

}  // namespace croupier::cli
