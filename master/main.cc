#include "common/base/clock.h"
#include "common/daemon/daemon.h"
#include "master/master.h"
#include "master/options.h"

int main(int argc, char** argv) {
  using namespace croupier;
  master::Options options;
  Settings settings;
  options.Declare(settings);
  return RunDaemon(Role::kMaster, argc, argv, settings, [&](Lifecycle& lifecycle) -> Status {
    const SystemClock clock;
    ASSIGN_OR_RETURN(const auto running, master::Master::Start(options, clock, lifecycle));
    RETURN_IF_ERROR(lifecycle.AnnounceReady(running->info()));
    lifecycle.Serve(running->Duties());
    return {};
  });
}
