#include "master/master.h"

#include "common/base/sleep.h"
#include "common/base/text.h"
#include "common/net/listener.h"
#include "master/durable_state.h"
#include "master/monitor.h"
#include "master/rocks_store.h"
#include "master/service.h"

namespace croupier::master {
namespace {

constexpr Duration kTickInterval = AwakeClock::kLongestStep / 4;

}  // namespace

Result<std::unique_ptr<Master>> Master::Start(const Options& options, const Clock& clock, const Lifecycle& lifecycle) {
  const Endpoints& endpoints = options.endpoints;
  std::unique_ptr<Master> master(new Master(clock));
  RETURN_IF_ERROR(master->LoadState(options).WithContext("master.dir " + Quoted(options.dir.native())));
  DurableState& state = *master->state_;

  ASSIGN_OR_RETURN(Listener http, Listen({endpoints.host, endpoints.http_port}, "master.http_port"));
  master->monitor_ = std::make_unique<Monitor>(state);
  master->service_ = NewService(state, &master->monitor_->calls());
  ASSIGN_OR_RETURN(master->rpc_, RpcServer::Start(endpoints.host, endpoints.rpc_port, "master", *master->service_));
  master->info_ = {.id = ToString(state.cluster()),
                   .rpc = {endpoints.advertise, master->rpc_->port()},
                   .http = {endpoints.advertise, http.port}};
  ASSIGN_OR_RETURN(master->http_, HttpServer::Start(std::move(http), master->monitor_->Routes(lifecycle)));
  master->ticker_ = std::jthread([self = master.get()](const std::stop_token& stop) {
    while (SleepUnlessStopped(stop, kTickInterval)) {
      self->state_->Tick();
      self->monitor_->Tick();
      self->ticked_ = true;
    }
  });
  return master;
}

Lifecycle::Duties Master::Duties() {
  return {.progressed = [this] { return ticked_.exchange(false); },
          .status = [this] { return monitor_->Summary(); },
          .reload =
              [](const SettingsLoader& load) {
                Options options;
                Settings settings;
                options.Declare(settings);
                return load(settings);
              }};
}

Master::Master(const Clock& clock) : clock_(clock) {}

Master::~Master() = default;

Status Master::LoadState(const Options& options) {
  ASSIGN_OR_RETURN(store_, OpenRocksStore(options.dir));
  ASSIGN_OR_RETURN(state_, DurableState::Load(*store_, options.worker_timeout, clock_));
  return {};
}

}  // namespace croupier::master
