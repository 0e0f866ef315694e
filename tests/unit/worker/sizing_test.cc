#include "common/sizing/worker_memory.h"
#include "tests/unit/worker/harness.h"

namespace croupier {
namespace {

Machine Examine(const std::map<std::string, std::string>& files) {
  const test::TempDir root;
  for (const auto& [name, content] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    test::WriteFile(root.path() / name, content);
  }
  return ExamineMachine(root.path());
}

TEST(Machine, FollowsTheTightestLimitsOfCgroupV2) {
  const Machine machine = Examine({{"proc/self/cgroup", "0::/a/b\n"},
                                   {"proc/self/mountinfo", "1 0 0:1 / /cg rw shared:1 - cgroup2 cgroup2 rw\n"},
                                   {"cg/a/memory.max", "536870912\n"},
                                   {"cg/a/b/memory.max", "max\n"},
                                   {"cg/a/b/cpu.max", "50000 100000\n"}});
  EXPECT_EQ(machine.cgroup_memory, Bytes{512 * kMiB});
  EXPECT_EQ(machine.cores, 1);
  EXPECT_EQ(WorkerMemory::Automatic(machine, 1), Bytes{256 * kMiB});
  EXPECT_EQ(WorkerMemory::DirtyLimit(machine, {256 * kMiB}), Bytes{64 * kMiB});
}

TEST(Machine, FollowsCgroupV1InsideAContainer) {
  const Machine machine = Examine({{"proc/self/cgroup", "4:memory:/box\n3:cpu,cpuacct:/box\n"},
                                   {"proc/self/mountinfo",
                                    "1 0 0:1 /box /m rw - cgroup cgroup rw,memory\n"
                                    "2 0 0:2 /box /c rw - cgroup cgroup rw,cpu,cpuacct\n"},
                                   {"m/memory.limit_in_bytes", "268435456\n"},
                                   {"c/cpu.cfs_quota_us", "100000\n"},
                                   {"c/cpu.cfs_period_us", "100000\n"}});
  EXPECT_EQ(machine.cgroup_memory, Bytes{256 * kMiB});
  EXPECT_EQ(machine.cores, 1);
}

TEST(WorkerMemory, PartsAddUpAndTooLittleNamesTheLeast) {
  for (const std::uint64_t total : {128 * kMiB, kGiB, 64 * kGiB}) {
    const WorkerMemory parts = *WorkerMemory::Divide({total}, 1);
    EXPECT_EQ(parts.program.count + parts.bookkeeping.count + parts.cache.count + parts.fetches.count +
                  parts.confirms.count + parts.arena.count,
              total);
  }
  EXPECT_TRUE(test::FailsWith(WorkerMemory::Divide({127 * kMiB}, 1), Code::kInvalid, "at least 128MiB"));
  EXPECT_TRUE(test::FailsWith(WorkerMemory::Divide({128 * kMiB}, 24), Code::kInvalid, "24 data directories"));
}

}  // namespace
}  // namespace croupier
