// A worker's memory, descriptors and disk space stay in bounds, and come back.

#include <algorithm>
#include <latch>

#include "client/cli/bench_data.h"
#include "tests/cluster/fixture.h"

namespace croupier::test {
namespace {

class Bounds : public ClusterTest {
 protected:
  // A file that is removed but still open keeps its space.
  bool SpaceIsBack() {
    const auto is_segment = [](const std::string& file) { return file.find("/segments/") != std::string::npos; };
    return FilesUnder(cluster().worker(0).data_dir() / "segments").empty() &&
           std::ranges::none_of(cluster().worker(0).process().OpenFiles(), is_segment);
  }
};

TEST_F(Bounds, AWorkerOf256MiBTakes5GiBFrom64WritersAtOnce) {
  constexpr std::uint32_t kWriters = 64;
  constexpr std::uint32_t kPartitions = 400;
  constexpr std::uint64_t kTotal = kSanitized ? 400 * kMiB : 5 * kGiB;
  StartCluster({.settings = {"worker.memory=256MiB"}});
  const Shuffle shuffle = Connect().CreateShuffle(0, {.maps = kWriters, .partitions = kPartitions});
  const cli::BenchData data({kTotal}, kWriters, kPartitions);

  // A client for each, or they would share a few connections.
  std::vector<Writer> writers;
  writers.reserve(kWriters);
  for (MapIndex map = 0; map < kWriters; ++map) {
    writers.push_back(Connect("app", 16 * kMiB).OpenShuffle(0).OpenWriter({.map = map, .codec = Compression::kNone}));
  }
  std::latch start(kWriters);
  InParallel(kWriters, [&](MapIndex map) {
    start.arrive_and_wait();
    for (std::uint64_t at = 0; at < data.Size(map, 0); at += data.Batch(map, 0, at).size()) {
      for (Partition partition = 0; partition < kPartitions; ++partition) {
        writers[map].Write(partition, data.Batch(map, partition, at));
      }
    }
    writers[map].Commit();
  });
  writers.clear();
  EXPECT_GT(BytesUnder(cluster().worker(0).data_dir()), kTotal - 256 * kMiB);

  constexpr std::uint32_t kReaders = 16;
  InParallel(kReaders, [&](std::uint32_t first) {
    for (Partition partition = first; partition < kPartitions; partition += kReaders) {
      cli::PartitionCheck check(data, partition);
      Reader reader = shuffle.OpenReader({.partitions = {partition, partition + 1}});
      while (const auto batches = reader.Next()) {
        ASSERT_TRUE(Succeeds(check.Take(batches->partition, batches->map, batches->data)));
      }
      ASSERT_TRUE(Succeeds(check.Finish()));
    }
  });
  const std::uint64_t peak = cluster().worker(0).process().PeakResidentBytes();
  std::printf("The worker's resident memory peaked at %.1f MiB.\n", static_cast<double>(peak) / kMiB);
  if (!kSanitized) {
    EXPECT_LE(peak, 256 * kMiB);
  }

  shuffle.Delete();
  EXPECT_TRUE(WaitUntil([&] { return SpaceIsBack(); }));
  EXPECT_LT(BytesUnder(cluster().worker(0).data_dir()), 16 * kMiB);
}

TEST_F(Bounds, OpenFilesDoNotGrowWithPartitions) {
  StartCluster({.settings = {"worker.memory=128MiB"}});
  // More than the worker's memory, so it flushes, and reads come from the disk.
  const auto peak_open_files = [&](const std::string& partitions) {
    Process bench(
        cluster().CliCommand({"bench", "--bytes=160MiB", "--maps=4", "--codec=none", "--partitions", partitions}));
    std::size_t peak = 0;
    EXPECT_TRUE(WaitUntil([&] {
      peak = std::max(peak, cluster().worker(0).process().OpenFiles().size());
      return !bench.Running();
    }));
    EXPECT_TRUE(Exits(bench.Wait(), 0));
    EXPECT_TRUE(WaitUntil([&] { return SpaceIsBack(); }));
    return peak;
  };
  const std::size_t with_few = peak_open_files("100");
  // The allowance is for what the samples of the first run may have missed.
  EXPECT_LE(peak_open_files("5000"), with_few + 16);
}

TEST_F(Bounds, DeleteFreesTheSpaceOfJustWhatItNames) {
  StartCluster();
  const Contents contents = MakeContents({0, 4}, {0, 1}, 250'000);
  for (const auto& [application, id] : {std::pair{"a", 0}, {"a", 1}, {"a", 2}, {"b", 0}}) {
    RunMaps(Connect(application).CreateShuffle(id, {.maps = 1, .partitions = 4}), {0, 1}, contents);
  }
  ASSERT_TRUE(Succeeds(cluster().worker(0).Restart()));
  const auto megabytes = [&] { return BytesUnder(cluster().worker(0).data_dir() / "segments") / 1'000'000; };
  ASSERT_EQ(megabytes(), 4);

  EXPECT_TRUE(Exits(cluster().Cli({"delete", "a/1"}), 0));
  EXPECT_TRUE(WaitUntil([&] { return megabytes() == 3; }));
  EXPECT_TRUE(ReadsAs(Connect("a").OpenShuffle(2), contents));
  EXPECT_TRUE(Exits(cluster().Cli({"delete", "a"}), 0));
  EXPECT_TRUE(WaitUntil([&] { return megabytes() == 1; }));
  EXPECT_TRUE(ReadsAs(Connect("b").OpenShuffle(0), contents));
  EXPECT_TRUE(Exits(cluster().Cli({"delete", "b/0"}), 0));
  EXPECT_TRUE(WaitUntil([&] { return SpaceIsBack(); }));
}

TEST_F(Bounds, TheEndOfALeaseFreesTheSpace) {
  StartCluster();
  {
    const Client client = Connect();
    const Shuffle shuffle = client.CreateShuffle(0, {.maps = 1, .partitions = 4, .keep = std::chrono::seconds(5)});
    RunMaps(shuffle, {0, 1}, MakeContents({0, 4}, {0, 1}, kMiB));
    ASSERT_TRUE(Succeeds(cluster().worker(0).Restart()));
    ASSERT_FALSE(SpaceIsBack());
  }
  EXPECT_TRUE(WaitUntil([&] { return SpaceIsBack(); }));
  const auto error = ErrorOf([&] { Connect().OpenShuffle(0); });
  ASSERT_TRUE(error);
  EXPECT_EQ(error->code(), CROUPIER_NOT_FOUND) << error->what();
}

}  // namespace
}  // namespace croupier::test
