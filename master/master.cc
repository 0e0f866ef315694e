#include "master/master.h"

#include <fmt/core.h>

#include <condition_variable>
#include <mutex>

#include "common/base/text.h"
#include "common/net/listener.h"
#include "master/durable_state.h"
#include "master/rocks_store.h"
#include "master/service.h"

namespace croupier::master {
namespace {

constexpr Duration kTickInterval = AwakeClock::kLongestStep / 4;

void TickUntilStopped(const std::stop_token& stop, DurableState* state) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  while (!stopped.wait_for(lock, stop, kTickInterval, [&] { return stop.stop_requested(); })) state->Tick();
}

std::string Summary(const DurableState& state) {
  const std::string title =
      fmt::format("croupier-master {}, cluster {}\n", CROUPIER_VERSION, ToString(state.cluster()));
  const std::optional<Census> census = state.statistics().census;
  if (!census) return title + state.Health().message() + "\n";
  return title + fmt::format("workers: {} live, {} lost\napplications: {}\nshuffles: {}\n", census->live_workers,
                             census->lost_workers, census->applications, census->shuffles);
}

void FillMetrics(const DurableState::Statistics& statistics, prometheus::Registry& registry) {
  AddCounter(registry, "croupier_master_store_writes_total", "Synced writes to the store, each for many calls.",
             static_cast<double>(statistics.store_writes));
  AddCounter(registry, "croupier_master_store_failures_total", "Failed writes to the store, and failed recoveries.",
             static_cast<double>(statistics.store_failures));
  if (!statistics.census) return;
  const Census& census = *statistics.census;
  const auto gauge = [&](const std::string& name, const std::string& help, std::uint64_t value) {
    AddGauge(registry, "croupier_master_" + name, help, static_cast<double>(value));
  };
  gauge("live_workers", "Workers that are not lost.", census.live_workers);
  gauge("lost_workers", "Workers that are lost and not yet forgotten.", census.lost_workers);
  gauge("applications", "Applications that hold a lease.", census.applications);
  gauge("shuffles", "Live shuffles.", census.shuffles);
  gauge("slots", "Slots of live shuffles, superseded ones too.", census.slots);
  gauge("receipts", "Committed attempts of live shuffles.", census.receipts);
  gauge("lost_maps", "Maps whose chosen attempt was reported lost.", census.lost_maps);
}

HttpRoutes RoutesFor(const DurableState& state, const Lifecycle& lifecycle) {
  HttpRoutes routes;
  routes.summary = [&state] { return Summary(state); };
  routes.readiness = [&state, &lifecycle] {
    RETURN_IF_ERROR(lifecycle.Readiness());
    return state.Health();
  };
  routes.metrics = [&state](prometheus::Registry& registry) { FillMetrics(state.statistics(), registry); };
  return routes;
}

}  // namespace

Result<std::unique_ptr<Master>> Master::Start(const Options& options, const Clock& clock, const Lifecycle& lifecycle) {
  const Endpoints& endpoints = options.endpoints;
  std::unique_ptr<Master> master(new Master(clock));
  RETURN_IF_ERROR(master->LoadState(options).WithContext("master.dir " + Quoted(options.dir.native())));
  DurableState& state = *master->state_;

  ASSIGN_OR_RETURN(Listener http, Listen({endpoints.host, endpoints.http_port}, "master.http_port"));
  master->service_ = NewService(state);
  ASSIGN_OR_RETURN(master->rpc_, RpcServer::Start(endpoints.host, endpoints.rpc_port, "master", *master->service_));
  master->info_ = {.id = ToString(state.cluster()),
                   .rpc = {endpoints.advertise, master->rpc_->port()},
                   .http = {endpoints.advertise, http.port}};
  ASSIGN_OR_RETURN(master->http_, HttpServer::Start(std::move(http), RoutesFor(state, lifecycle)));
  master->ticker_ = std::jthread(TickUntilStopped, &state);
  return master;
}

Master::Master(const Clock& clock) : clock_(clock) {}

Master::~Master() = default;

Status Master::LoadState(const Options& options) {
  ASSIGN_OR_RETURN(store_, OpenRocksStore(options.dir));
  ASSIGN_OR_RETURN(state_, DurableState::Load(*store_, options.worker_timeout, clock_));
  return {};
}

}  // namespace croupier::master
