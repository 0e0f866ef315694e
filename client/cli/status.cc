// croupier status

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "client/cli/connection.h"
#include "client/cli/options.h"
#include "client/cli/output.h"
#include "common/base/text.h"
#include "common/config/units.h"
#include "common/rpc/master_client.h"

namespace croupier::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string StateName(v1::WorkerState state) {
  switch (state) {
    case v1::LIVE:
      return "live";
    case v1::DRAINING:
      return "draining";
    case v1::LOST:
      return "lost";
    default:
      return "unknown";
  }
}

std::string StateName(v1::DiskStatus::State state) {
  constexpr std::array kNames = {"healthy", "full", "failing", "hung"};
  return static_cast<std::size_t>(state) < kNames.size() ? kNames[state] : "unknown";
}

double Seconds(std::uint64_t milliseconds) { return static_cast<double>(milliseconds) / 1000; }

// "42s", "59min" or "3h", rounded down.
std::string DescribeTime(std::uint64_t milliseconds) {
  const std::uint64_t seconds = milliseconds / 1000;
  if (seconds < 120) return fmt::format("{}s", seconds);
  return seconds < 7200 ? fmt::format("{}min", seconds / 60) : fmt::format("{}h", seconds / 3600);
}

Json ToJson(const v1::WorkerStatus& worker) {
  const v1::WorkerReport& report = worker.report();
  Json disks = Json::array();
  for (const v1::DiskStatus& disk : report.disks()) {
    disks.push_back({{"path", disk.path()},
                     {"state", StateName(disk.state())},
                     {"stored_bytes", disk.stored_bytes()},
                     {"free_bytes", disk.free_bytes()},
                     {"problem", disk.problem()}});
  }
  return {{"id", ToString(WorkerId{report.id()})},
          {"state", StateName(worker.state())},
          {"zone", report.zone()},
          {"rpc", report.rpc_address()},
          {"data", report.data_address()},
          {"http", report.http_address()},
          {"silent_seconds", Seconds(worker.silent_ms())},
          {"buffered_bytes", report.buffered_bytes()},
          {"unknown_shuffles", worker.unknown_shuffles()},
          {"disks", disks}};
}

Json ToJson(const v1::ApplicationStatus& application) {
  Json shuffles = Json::array();
  for (const v1::ShuffleStatus& shuffle : application.shuffles()) {
    shuffles.push_back({{"id", shuffle.shuffle()},
                        {"maps", shuffle.shape().maps()},
                        {"partitions", shuffle.shape().partitions()},
                        {"replicas", shuffle.shape().replicas()},
                        {"committed_maps", shuffle.committed_maps()},
                        {"lost_maps", shuffle.lost_maps()},
                        {"bytes", shuffle.bytes()},
                        {"generation", shuffle.generation()},
                        {"slots", shuffle.slots()}});
  }
  return {
      {"id", application.id()}, {"expires_in_seconds", Seconds(application.expires_in_ms())}, {"shuffles", shuffles}};
}

std::string FormatJson(const v1::ClusterStatus& cluster) {
  Json workers = Json::array();
  for (const auto& worker : cluster.workers()) workers.push_back(ToJson(worker));
  Json applications = Json::array();
  for (const auto& application : cluster.applications()) applications.push_back(ToJson(application));
  const Json all = {
      {"cluster", ToString(ClusterId{cluster.cluster()})}, {"workers", workers}, {"applications", applications}};
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string FormatWorkers(const v1::ClusterStatus& cluster) {
  if (cluster.workers().empty()) return "No workers.\n";
  Table rows = {{"WORKER", "STATE", "ADDRESS", "ZONE", "BUFFERED", "STORED", "FREE", "SILENT"}};
  std::string problems;
  for (const v1::WorkerStatus& worker : cluster.workers()) {
    const v1::WorkerReport& report = worker.report();
    const std::string id = ToString(WorkerId{report.id()});
    Bytes stored;
    Bytes free;
    for (const v1::DiskStatus& disk : report.disks()) {
      stored.count += disk.stored_bytes();
      free.count += disk.free_bytes();
      if (disk.problem().empty()) continue;
      problems +=
          fmt::format("{}: {} is {}: {}\n", id, Escaped(disk.path()), StateName(disk.state()), Escaped(disk.problem()));
    }
    if (worker.unknown_shuffles() > 0) {
      problems += fmt::format("{}: keeps shuffles that the master does not know: {}\n", id, worker.unknown_shuffles());
    }
    rows.push_back({id, StateName(worker.state()), Escaped(report.data_address()),
                    report.zone().empty() ? "-" : Escaped(report.zone()), DescribeBytes({report.buffered_bytes()}),
                    DescribeBytes(stored), DescribeBytes(free), DescribeTime(worker.silent_ms())});
  }
  return FormatTable(rows) + problems;
}

std::string FormatApplications(const v1::ClusterStatus& cluster) {
  if (cluster.applications().empty()) return "No applications.\n";
  Table rows = {{"SHUFFLE", "EXPIRES IN", "COMMITTED", "LOST", "PARTITIONS", "REPLICAS", "SIZE"}};
  for (const v1::ApplicationStatus& application : cluster.applications()) {
    const std::string id = Escaped(application.id());
    const std::string expiry = DescribeTime(application.expires_in_ms());
    if (application.shuffles().empty()) rows.push_back({id, expiry});
    for (const v1::ShuffleStatus& shuffle : application.shuffles()) {
      rows.push_back({fmt::format("{}/{}", id, shuffle.shuffle()), expiry,
                      fmt::format("{}/{}", shuffle.committed_maps(), shuffle.shape().maps()),
                      std::to_string(shuffle.lost_maps()), std::to_string(shuffle.shape().partitions()),
                      std::to_string(shuffle.shape().replicas()), DescribeBytes({shuffle.bytes()})});
    }
  }
  return FormatTable(rows);
}

class StatusCommand final : public Command {
 public:
  Usage Describe() override {
    return {"status", "Show the workers, the applications and their shuffles", connection_.After({JsonOption(json_)}),
            "A worker's figures are those of its last heartbeat."};
  }

  Status Run() override {
    ASSIGN_OR_RETURN(const auto master, connection_.OpenMaster());
    ASSIGN_OR_RETURN(const v1::ClusterStatus cluster, master->GetStatus({}, {.timeout = connection_.timeout}));
    return Print(json_ ? FormatJson(cluster) : FormatWorkers(cluster) + "\n" + FormatApplications(cluster));
  }

 private:
  // Whoever asks wants to hear soon that the master is away.
  Connection connection_{.timeout = std::chrono::seconds(5)};
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> NewStatusCommand() { return std::make_unique<StatusCommand>(); }

}  // namespace croupier::cli
