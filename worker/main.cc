#include "common/daemon/daemon.h"
#include "worker/options.h"
#include "worker/worker.h"

int main(int argc, char** argv) {
  using namespace croupier;
  worker::Options options;
  Settings settings;
  options.Declare(settings);
  return RunDaemon(Role::kWorker, argc, argv, settings, [&](Lifecycle& lifecycle) -> Status {
    const SystemClock clock;
    const std::unique_ptr<FileSystem> fs = NewPosixFileSystem();
    ASSIGN_OR_RETURN(auto running, worker::Worker::Start(options, *fs, clock, lifecycle));
    if (Status announced = lifecycle.AnnounceReady(running->info()); !announced.ok()) lifecycle.RequestStop(announced);
    lifecycle.Serve(running->Duties());
    return worker::Worker::Stop(std::move(running));
  });
}
