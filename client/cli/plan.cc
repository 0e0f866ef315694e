// croupier plan

#include "common/sizing/plan.h"

#include <fmt/core.h>

#include "client/cli/connection.h"
#include "client/cli/options.h"
#include "client/cli/output.h"
#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/config/units.h"
#include "common/status/json.h"

namespace croupier::cli {
namespace {

constexpr Bytes kLargestShuffle{100 * kMiB * kGiB};

class PlanCommand final : public Command {
 public:
  Usage Describe() override {
    const auto set_disk = [this](std::string_view kind) {
      job_.hard_disks = kind == "hdd";
      return job_.hard_disks || kind == "ssd" ? Status() : Status(Code::kInvalid, Quoted(kind) + " is not ssd or hdd");
    };
    return {
        "plan", "Work out the workers, memory and disk that a job needs",
        unused_.IgnoredAfter({
            {"--shuffle-bytes", "SIZE", "What is stored at one time, after compression", SizeSetter(job_.shuffle),
             true},
            PartitionsOption(job_.partitions),
            ReplicasOption(job_.replicas),
            {"--maps", "M", "Number of maps (default: one for each 256MiB)", NumberSetter(job_.maps, 1, kMaxMaps)},
            {"--disk", "KIND", "ssd or hdd (default: ssd)", set_disk},
            {"--disk-size", "SIZE", "Of each worker (default: 1TiB)", SizeSetter(job_.disk_size)},
            {"--workers", "N", "Number of workers (default: as few as will do)",
             NumberSetter(job_.workers, 1, 1'000'000)},
            JsonOption(json_),
        }),
        "It sizes for space and for long reads, not for bandwidth. A machine with several disks counts as that many\n"
        "workers, with their memory added up.\nExample: croupier plan --shuffle-bytes 10TiB --partitions 20000 "
        "--replicas 2"};
  }

  Status Run() override {
    if (job_.shuffle > kLargestShuffle)
      return {Code::kInvalid, "--shuffle-bytes: the limit is " + FormatBytes(kLargestShuffle)};
    if (job_.workers > 0 && job_.workers < job_.replicas)
      return {Code::kInvalid, "--workers: each replica needs a worker of its own"};
    const Plan plan = Plan::For(job_);
    if (plan.disk > job_.disk_size) Say("warning: the data does not fit; add workers, or give a larger --disk-size");
    if (json_) {
      return Print(Dump({{"workers", plan.workers},
                         {"worker_memory_bytes", plan.worker_memory.count},
                         {"worker_resident_bytes", plan.worker_resident.count},
                         {"worker_disk_bytes", plan.disk.count},
                         {"extent_bytes", plan.extent.count},
                         {"client_bytes_per_writer", plan.writer.count}}));
    }
    const auto size = DescribeBytes;
    return Print(FormatTable({
        {"workers", std::to_string(plan.workers),
         job_.workers > 0 ? "as given"
                          : fmt::format("max(replicas, stored / (0.8 x {}), partitions x replicas x {} / 1 GiB)",
                                        size(job_.disk_size), size(plan.wanted_extent))},
        {"worker.memory", FormatBytes(plan.worker_memory),
         fmt::format("the least whose extents reach {}; its arena is {}", size(plan.wanted_extent), size(plan.arena))},
        {"resident, each", size(plan.worker_resident), fmt::format("{} + min(arena, disk)", size(Plan::kIdleWorker))},
        {"disk, each", size(plan.disk), "stored / workers"},
        {"client, each writer", size(plan.writer), "staging + up to 8 frames of 1 MiB + 16 B x partitions"},
        {"", "", ""},
        {"stored", size(plan.stored), "shuffle x replicas x (1 + 32 B / block)"},
        {"extent", size(plan.extent), "min(0.7 x arena, 1 GiB, disk) / (partitions x replicas / workers)"},
        {"block", size(plan.block), "min(staging / partitions, 64 KiB)"},
        {"staging", size(plan.staging),
         fmt::format("min(shuffle / {} maps, 32 KiB x partitions held between 2 and 128 MiB)", plan.maps)},
    }));
  }

 private:
  Connection unused_;
  Job job_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> NewPlanCommand() { return std::make_unique<PlanCommand>(); }

}  // namespace croupier::cli
