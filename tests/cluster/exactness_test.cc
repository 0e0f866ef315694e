// A read returns exactly what the chosen attempts wrote, whatever the shape, and across retries and restarts.

#include <future>

#include "tests/cluster/fixture.h"
#include "tests/support/proxy.h"

namespace croupier::test {
namespace {

constexpr std::uint64_t kLeastMemory = 8 * kMiB;

using Exactness = ClusterTest;

TEST_F(Exactness, EachCodecGivesBackWhatWasWritten) {
  StartCluster({.workers = 2});
  const Shuffle shuffle = Connect().CreateShuffle(0, {.maps = 3, .partitions = 16});
  Contents contents = MakeContents({0, 16}, {0, 3}, 100'000);
  for (auto& entry : contents) entry.second.append(600'000, 'x');
  RunMaps(shuffle, {0, 1}, contents, Compression::kNone);
  RunMaps(shuffle, {1, 2}, contents, Compression::kLz4);
  RunMaps(shuffle, {2, 3}, contents, Compression::kZstd);
  EXPECT_TRUE(ReadsAs(shuffle, contents));
}

TEST_F(Exactness, FramesWhoseAnswersWereLostAreReadOnce) {
  StartCluster({.settings = {"worker.advertise=127.0.0.2"}});
  Proxy proxy("127.0.0.2", cluster().worker(0).port("data"));
  const Shuffle shuffle = Connect().CreateShuffle(0, {.maps = 2, .partitions = 8});
  Contents contents = MakeContents({0, 8}, {0, 1}, 100);
  contents.merge(MakeContents({0, 8}, {1, 2}, 2 * kMiB));
  RunMaps(shuffle, {0, 1}, contents);

  proxy.SwallowReplies(true);
  auto map = std::async(std::launch::async, [&] { RunMaps(shuffle, {1, 2}, contents); });
  EXPECT_TRUE(WaitUntil([&] { return proxy.swallowed_bytes() > 0 && proxy.request_bytes() > kMiB; }));
  proxy.SwallowReplies(false);
  proxy.ResetAll();
  map.get();

  EXPECT_GT(proxy.request_bytes(), 17 * kMiB) << "no frame was sent twice";
  EXPECT_TRUE(ReadsAs(shuffle, contents));
}

TEST_F(Exactness, FramesCutOffByAResetAreSentAgain) {
  StartCluster({.settings = {"worker.advertise=127.0.0.2"}});
  Proxy proxy("127.0.0.2", cluster().worker(0).port("data"));
  const std::vector<std::uint64_t> cuts = {1, 100, 70'000, 3 * kMiB, 7 * kMiB};
  const auto maps = static_cast<std::uint32_t>(cuts.size());
  const Shuffle shuffle = Connect("app", kLeastMemory).CreateShuffle(0, {.maps = maps, .partitions = 8});
  const Contents contents = MakeContents({0, 8}, {0, maps}, kMiB);
  for (MapIndex map = 0; map < maps; ++map) {
    proxy.ResetAfter(cuts[map]);
    RunMaps(shuffle, {map, map + 1}, contents);
  }
  proxy.ResetAfter(100);  // This one meets the read.
  EXPECT_TRUE(ReadsAs(shuffle, contents));
  EXPECT_EQ(proxy.resets(), maps + 1);
}

TEST_F(Exactness, OnlyOneOfTwoCommittedAttemptsIsRead) {
  StartCluster({.workers = 2});
  const Shuffle shuffle = Connect().CreateShuffle(0, {.maps = 1, .partitions = 8});
  const Contents slow_contents = MakeContents({0, 8}, {0, 1}, 700'000, 1);
  const Contents quick_contents = MakeContents({0, 6}, {0, 1}, 900'000, 2);
  Writer slow = shuffle.OpenWriter({.map = 0, .attempt = 1});
  WriteTo(slow, 0, slow_contents);
  EXPECT_TRUE(RunMap(shuffle, {.map = 0, .attempt = 2}, quick_contents));
  EXPECT_FALSE(slow.Commit());

  EXPECT_TRUE(ReadsAs(shuffle, quick_contents));
  EXPECT_TRUE(ReadsAs(Connect().OpenShuffle(0), quick_contents));
  EXPECT_TRUE(ReadsAs(shuffle, slow_contents, {.attempts = std::vector<croupier_attempt>{{0, 1}}}));
  EXPECT_TRUE(ReadsAs(shuffle, quick_contents, {.attempts = std::vector<croupier_attempt>{{0, 2}}}));
}

TEST_F(Exactness, AnAbortedAttemptLeavesNothingInOneThatReusesItsId) {
  StartCluster();
  const Shuffle shuffle = Connect("app", kLeastMemory).CreateShuffle(0, {.maps = 1, .partitions = 4});
  Writer aborted = shuffle.OpenWriter({.map = 0, .attempt = 7});
  // Three times the client's memory, so the worker has most of it.
  WriteTo(aborted, 0, MakeContents({0, 4}, {0, 1}, 6 * kMiB, 1));
  aborted.Abort();

  const Contents contents = MakeContents({1, 3}, {0, 1}, kMiB, 2);
  EXPECT_TRUE(RunMap(shuffle, {.map = 0, .attempt = 7}, contents));
  EXPECT_TRUE(ReadsAs(shuffle, contents));
  EXPECT_TRUE(ReadsAs(shuffle, contents, {.attempts = std::vector<croupier_attempt>{{0, 7}}}));
}

TEST_F(Exactness, AShuffleWithoutMapsReadsAsEmpty) {
  StartCluster();
  const Shuffle shuffle = Connect().CreateShuffle(0, {.maps = 0, .partitions = 5});
  EXPECT_TRUE(ReadsAs(shuffle, {}));
  EXPECT_TRUE(ReadsAs(shuffle, {}, {.partitions = {4, 5}}));
}

TEST_F(Exactness, EmptyPartitionsAndEmptyMapsReadAsEmpty) {
  StartCluster({.workers = 2});
  const Shuffle shuffle = Connect().CreateShuffle(0, {.maps = 3, .partitions = 40});
  const Contents contents = MakeContents({7, 8}, {1, 2}, 10);
  RunMaps(shuffle, {0, 3}, contents);
  EXPECT_TRUE(ReadsAs(shuffle, contents));
  for (Partition partition = 0; partition < 40; ++partition) {
    EXPECT_TRUE(ReadsAs(shuffle, partition == 7 ? contents : Contents(), {.partitions = {partition, partition + 1}}));
  }
}

TEST_F(Exactness, AHundredThousandPartitionsComeBackFromMemoryAndFromDisk) {
  constexpr std::uint32_t kPartitions = 100'000;
  StartCluster();
  const Shuffle shuffle = Connect().CreateShuffle(0, {.maps = 2, .partitions = kPartitions});
  Contents contents = MakeContents({0, kPartitions}, {0, 1}, 20);
  contents.merge(MakeContents({90'000, kPartitions}, {1, 2}, 30));
  RunMaps(shuffle, {0, 2}, contents);
  EXPECT_TRUE(ReadsAs(shuffle, contents));

  ASSERT_TRUE(Succeeds(cluster().worker(0).Restart()));
  EXPECT_TRUE(ReadsAs(shuffle, contents));
  for (const Range some : {Range{0, 1}, Range{65'535, 65'537}, Range{kPartitions - 1, kPartitions}}) {
    EXPECT_TRUE(ReadsAs(shuffle, Subset(contents, some, {0, 2}), {.partitions = {some.begin, some.end}}));
  }
}

TEST_F(Exactness, BatchesLargerThanTheWorkerArriveWholeFromEightMapsAtOnce) {
  constexpr std::uint32_t kMaps = 8;
  constexpr std::size_t kSize = kSanitized ? 40'000'000 : 200'000'000;
  StartCluster({.settings = {"worker.memory=128MiB"}});
  const Shuffle shuffle = Connect("app", 32 * kMiB).CreateShuffle(0, {.maps = kMaps, .partitions = 1});
  const std::string noise = Noise(kSize + kMaps, 1);
  const auto batch_of = [&](MapIndex map) { return ByteView(noise).substr(map, kSize); };
  InParallel(kMaps, [&](MapIndex map) {
    Writer writer = shuffle.OpenWriter({.map = map});
    writer.Write(0, batch_of(map));
    writer.Commit();
  });

  std::vector<MapIndex> maps;
  Reader reader = shuffle.OpenReader();
  while (const auto batches = reader.Next()) {
    EXPECT_TRUE(batches->data == batch_of(batches->map)) << batches->data.size() << " bytes of map " << batches->map;
    maps.push_back(batches->map);
  }
  EXPECT_THAT(maps, ::testing::UnorderedElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  if (!kSanitized) {
    EXPECT_LE(cluster().worker(0).process().PeakResidentBytes(), 128 * kMiB);
  }
}

TEST_F(Exactness, AMapRangeGivesJustItsMapsFromMemoryAndFromDisk) {
  StartCluster();
  const Shuffle shuffle = Connect().CreateShuffle(0, {.maps = 13, .partitions = 3});
  Contents contents = MakeContents({1, 2}, {0, 12}, 150'000);  // The skewed partition.
  contents.merge(MakeContents({0, 3}, {0, 12}, 50));
  RunMaps(shuffle, {0, 6}, contents);
  ASSERT_TRUE(Succeeds(cluster().worker(0).Restart()));
  RunMaps(shuffle, {6, 12}, contents);

  // Map 12 never commits, and none of these waits for it.
  for (const Range maps : {Range{0, 1}, Range{1, 5}, Range{5, 7}, Range{7, 11}, Range{11, 12}, Range{0, 12}}) {
    for (const Range partitions : {Range{1, 2}, Range{0, 3}}) {
      EXPECT_TRUE(ReadsAs(shuffle, Subset(contents, partitions, maps),
                          {.partitions = {partitions.begin, partitions.end}, .maps = {maps.begin, maps.end}}));
    }
  }
}

TEST_F(Exactness, AMasterRestartInMidShuffleForgetsNothing) {
  StartCluster({.workers = 2});
  const Shuffle shuffle = Connect("app", kLeastMemory).CreateShuffle(0, {.maps = 3, .partitions = 16});
  const Contents contents = MakeContents({0, 16}, {0, 3}, kMiB);
  RunMaps(shuffle, {0, 1}, contents);
  Writer writer = shuffle.OpenWriter({.map = 1});
  WriteTo(writer, 1, Subset(contents, {0, 12}, {1, 2}));

  ASSERT_TRUE(Succeeds(cluster().master().Stop()));
  WriteTo(writer, 1, Subset(contents, {12, 16}, {1, 2}));
  auto chosen = std::async(std::launch::async, [&] { return writer.Commit(); });
  ASSERT_TRUE(Succeeds(cluster().master().Start()));
  EXPECT_TRUE(chosen.get());

  const Shuffle reopened = Connect("app", kLeastMemory).OpenShuffle(0);
  EXPECT_FALSE(RunMap(reopened, {.map = 0, .attempt = 1}, MakeContents({0, 16}, {0, 1}, 10, 1)));
  RunMaps(reopened, {2, 3}, contents);

  Reader reader = reopened.OpenReader();
  const auto first = reader.Next();
  ASSERT_TRUE(first);
  const Contents so_far = {{{first->partition, first->map}, std::string(first->data)}};
  ASSERT_TRUE(Succeeds(cluster().master().Restart()));
  EXPECT_TRUE(Same(ReadRest(reader, so_far), contents));
  EXPECT_TRUE(ReadsAs(Connect().OpenShuffle(0), contents));
}

TEST_F(Exactness, WorkersServeAllThatWasCommittedAfterSigterm) {
  StartCluster({.workers = 2});
  const Shuffle shuffle = Connect("app", kLeastMemory).CreateShuffle(0, {.maps = 4, .partitions = 50});
  const Contents contents = MakeContents({0, 50}, {0, 4}, 100'000);
  // A client that never finishes holds nothing up, and adds nothing.
  Writer unfinished = Connect("app", kLeastMemory).OpenShuffle(0).OpenWriter({.map = 3, .attempt = 1});
  WriteTo(unfinished, 3, MakeContents({0, 50}, {3, 4}, 300'000, 1));

  for (const Range maps : {Range{0, 2}, Range{2, 4}}) {
    RunMaps(shuffle, maps, contents);
    for (const int worker : {0, 1}) {
      const std::string id = cluster().worker(worker).id();
      ASSERT_TRUE(Succeeds(cluster().worker(worker).Restart()));
      EXPECT_EQ(cluster().worker(worker).id(), id);
    }
    EXPECT_TRUE(ReadsAs(shuffle, Subset(contents, {0, 50}, {0, maps.end}), {.maps = {0, maps.end}}));
  }
  EXPECT_TRUE(ReadsAs(Connect().OpenShuffle(0), contents));
}

TEST_F(Exactness, AWorkerRestartInMidReadRepeatsAndDropsNothing) {
  StartCluster();
  const Shuffle shuffle = Connect("app", kLeastMemory).CreateShuffle(0, {.maps = 4, .partitions = 2});
  const Contents contents = MakeContents({0, 2}, {0, 4}, 4 * kMiB);
  RunMaps(shuffle, {0, 4}, contents);

  Reader reader = shuffle.OpenReader();
  const auto first = reader.Next();
  ASSERT_TRUE(first);
  const Contents so_far = {{{first->partition, first->map}, std::string(first->data)}};
  ASSERT_TRUE(Succeeds(cluster().worker(0).Restart()));
  EXPECT_TRUE(Same(ReadRest(reader, so_far), contents));
}

}  // namespace
}  // namespace croupier::test
