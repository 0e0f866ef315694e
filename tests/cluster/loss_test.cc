// Damage on a worker's disk is loud, names the maps to run again, and is mended by running them.

#include <algorithm>

#include "common/wire/block.h"
#include "tests/cluster/fixture.h"

namespace croupier::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::EndsWith;

constexpr std::uint32_t kMaps = 4;
constexpr std::uint32_t kPartitions = 3;
constexpr Range kAllMaps = {0, kMaps};
constexpr Range kAllPartitions = {0, kPartitions};

class Loss : public ClusterTest {
 protected:
  void SetUp() override { StartCluster(); }

  Shuffle Create(std::uint64_t id = 0) { return Connect().CreateShuffle(id, {kMaps, kPartitions}); }

  // A worker that has stopped has everything in its segments.
  void DamageSegments(const std::function<void(const fs::path&)>& damage) {
    ASSERT_TRUE(Succeeds(cluster().worker(0).Stop()));
    ASSERT_FALSE(Segments().empty());
    std::ranges::for_each(Segments(), damage);
    ASSERT_TRUE(Succeeds(cluster().worker(0).Start()));
  }

  // `damage` gets the content of the only segment, and where `payload` is in it.
  void DamageBlock(ByteView payload, const std::function<void(std::string&, std::size_t)>& damage) {
    DamageSegments([&](const fs::path& path) {
      std::string segment = ReadFile(path);
      const std::size_t at = segment.find(payload);
      ASSERT_NE(at, std::string::npos);
      damage(segment, at);
      WriteFile(path, segment);
    });
  }

  // Empty if the read is exact.
  static std::vector<MapIndex> LostMaps(const Shuffle& shuffle, const Contents& expected,
                                        const ReaderOptions& options = {}) {
    const auto error = ErrorOf([&] {
      Reader reader = shuffle.OpenReader(options);
      EXPECT_TRUE(Same(ReadRest(reader), expected));
    });
    if (!error) return {};
    EXPECT_EQ(error->code(), CROUPIER_LOST) << error->what();
    EXPECT_FALSE(error->lost_maps().empty()) << error->what();
    return error->lost_maps();
  }

  // The new attempts write other bytes, so a read that kept any of the old ones would show.
  static void RunAgain(const Shuffle& shuffle, const std::vector<MapIndex>& maps, Contents& contents) {
    for (const MapIndex map : maps) {
      for (auto& [key, bytes] : MakeContents(kAllPartitions, {map, map + 1}, 300, 1)) contents[key] = bytes;
      EXPECT_TRUE(RunMap(shuffle, {.map = map, .attempt = 1}, contents));
    }
  }
};

TEST_F(Loss, AFlippedBitLosesJustItsMapUntilThatRunsAgain) {
  const Shuffle shuffle = Create();
  Contents contents = MakeContents(kAllPartitions, kAllMaps, 500);
  RunMaps(shuffle, kAllMaps, contents);
  const std::uint64_t generation = shuffle.OpenReader().Generation();
  DamageBlock(contents[{1, 2}], [](std::string& segment, std::size_t at) { segment[at + 250] ^= 1; });

  EXPECT_THAT(LostMaps(shuffle, contents), ElementsAre(2));
  EXPECT_TRUE(ReadsAs(shuffle, Subset(contents, kAllPartitions, {0, 2}), {.maps = {0, 2}}));
  RunAgain(shuffle, {2}, contents);
  EXPECT_TRUE(ReadsAs(shuffle, contents));

  // A reducer that began with the old attempt can tell.
  const auto stale = ErrorOf([&] { shuffle.OpenReader({.generation = generation}).Next(); });
  ASSERT_TRUE(stale);
  EXPECT_EQ(stale->code(), CROUPIER_CONFLICT) << stale->what();
}

TEST_F(Loss, ADeletedSegmentLosesTheMapsThatWereInIt) {
  const Shuffle shuffle = Create();
  Contents contents = MakeContents(kAllPartitions, kAllMaps, 500);
  RunMaps(shuffle, {0, 2}, contents);
  DamageSegments([](const fs::path& segment) { fs::remove(segment); });
  RunMaps(shuffle, {2, 4}, contents);

  EXPECT_THAT(LostMaps(shuffle, contents), ElementsAre(0, 1));
  RunAgain(shuffle, {0, 1}, contents);
  EXPECT_TRUE(ReadsAs(shuffle, contents));
  ASSERT_TRUE(Succeeds(cluster().worker(0).Restart()));
  EXPECT_TRUE(ReadsAs(shuffle, contents));
}

TEST_F(Loss, APartitionWhoseOnlyBlockIsGoneDoesNotPassForEmpty) {
  const Shuffle shuffle = Create();
  Contents contents = MakeContents({0, 2}, kAllMaps, 500);
  const std::string only = contents[{2, 1}] = Noise(500, 12345);
  RunMaps(shuffle, kAllMaps, contents);
  DamageBlock(only, [&](std::string& segment, std::size_t at) {
    const std::size_t size = wire::kBlockHeaderSize + only.size();
    segment.replace(at - wire::kBlockHeaderSize, size, size, '\0');
  });

  EXPECT_THAT(LostMaps(shuffle, {}, {.partitions = {2, 3}}), ElementsAre(1));
  RunAgain(shuffle, {1}, contents);
  EXPECT_TRUE(ReadsAs(shuffle, contents));
}

TEST_F(Loss, DamageAnywhereInASegmentGivesAnExactReadOrALossThatRunningAgainMends) {
  constexpr std::uint32_t kShuffles = 60;
  const Client client = Connect();
  const Contents written = MakeContents(kAllPartitions, kAllMaps, 8);
  for (std::uint32_t id = 0; id < kShuffles; ++id) {
    RunMaps(client.CreateShuffle(id, {kMaps, kPartitions}), kAllMaps, written);
  }
  // Each shuffle is hit at another place, from the header to the index. One in four is cut off there.
  std::uint32_t count = 0;
  DamageSegments([&](const fs::path& path) {
    std::string segment = ReadFile(path);
    const std::size_t at = (segment.size() - 1) * count / (kShuffles - 1);
    segment.at(at) ^= static_cast<char>(1 << count % 8);
    if (count++ % 4 == 0) segment.resize(at);
    WriteFile(path, segment);
  });

  std::uint32_t losses = 0;
  for (std::uint32_t id = 0; id < kShuffles; ++id) {
    SCOPED_TRACE("shuffle " + std::to_string(id));
    const Shuffle shuffle = client.OpenShuffle(id);
    Contents contents = written;
    const std::vector<MapIndex> lost = LostMaps(shuffle, contents);
    losses += lost.empty() ? 0 : 1;
    RunAgain(shuffle, lost, contents);
    EXPECT_TRUE(ReadsAs(shuffle, contents));
  }
  EXPECT_GT(losses, kShuffles / 2);
}

TEST_F(Loss, ReadExitsWithThreeAndListsTheMapsToRunAgain) {
  const auto line = [](MapIndex map) { return "key\tthe line of map " + std::to_string(map) + "\n"; };
  const auto write = [&](MapIndex map) {
    EXPECT_TRUE(Exits(cluster().Cli({"write", "app/0", "--map", std::to_string(map)}, line(map)), 0));
  };
  Create();
  for (const MapIndex map : {0, 2, 3}) write(map);
  DamageSegments([](const fs::path& segment) { fs::remove(segment); });
  write(1);

  const Outcome lost = cluster().Cli({"read", "app/0"});
  EXPECT_TRUE(Exits(lost, 3));
  EXPECT_THAT(lost.err, EndsWith("\nmaps to run again: 0,2-3\n"));
  EXPECT_TRUE(Exits(cluster().Cli({"read", "app/0"}), 3)) << "a loss must not be forgotten";

  for (const MapIndex map : {0, 2, 3}) write(map);
  const Outcome mended = cluster().Cli({"read", "app/0"});
  EXPECT_TRUE(Exits(mended, 0));
  EXPECT_THAT(SortedLines(mended.out), ElementsAre(line(0), line(1), line(2), line(3)));
}

}  // namespace
}  // namespace croupier::test
