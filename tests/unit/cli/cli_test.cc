#include <gtest/gtest.h>

#include "client/cli/bench_data.h"
#include "client/cli/lines.h"
#include "tests/support/status_matchers.h"

namespace croupier::cli {
namespace {

using test::FailsWith;
using test::Succeeds;

TEST(PartitionOfLine, IsTheSameForEver) { EXPECT_EQ(PartitionOfLine("123456789\tvalue\n", 1'000'000), 937608); }

TEST(PartitionOfLine, SpreadsKeysThatAreMuchAlike) {
  for (const std::uint32_t partitions : {2, 4, 16, 64}) {
    std::vector<int> counts(partitions);
    for (std::uint32_t key = 0; key < 100 * partitions; ++key)
      ++counts[PartitionOfLine(std::to_string(key), partitions)];
    for (const int count : counts) EXPECT_NEAR(count, 100, 40);
  }
}

TEST(PartitionOfLine, IsTheSameHoweverTheLineWasSaved) {
  for (const ByteView line : {"key\r\n", "key\t\n", "key\ta\tb\r\n", "\xEF\xBB\xBFkey\n"}) {
    EXPECT_EQ(PartitionOfLine(line, 1'000'000), PartitionOfLine("key\n", 1'000'000)) << line;
  }
  EXPECT_NE(PartitionOfLine("key \n", 1'000'000), PartitionOfLine("key\n", 1'000'000));
}

TEST(BenchData, SizesAddUpToTheTotal) {
  for (const std::uint64_t total : {0, 1, 20, 21, 1'000'003}) {
    const BenchData data({total}, 3, 7);
    std::uint64_t sum = 0;
    for (std::uint32_t pair = 0; pair < 21; ++pair) sum += data.Size(pair % 3, pair / 3);
    EXPECT_EQ(sum, total);
  }
}

// Each map writes two batches to each partition.
class BenchCheck : public ::testing::Test {
 protected:
  std::string First(MapIndex map, Partition partition = 0) const { return std::string(data_.Batch(map, partition, 0)); }
  std::string Second(MapIndex map) const { return std::string(data_.Batch(map, 0, First(map).size())); }
  Status Take(MapIndex map, const std::string& batches) const { return PartitionCheck(data_, 0).Take(0, map, batches); }

  const BenchData data_{{400'000}, 2, 2};
};

TEST_F(BenchCheck, PassesOnlyOnceEveryBatchHasCome) {
  PartitionCheck check(data_, 0);
  EXPECT_TRUE(Succeeds(check.Take(0, 1, First(1))));
  EXPECT_TRUE(Succeeds(check.Take(0, 0, First(0) + Second(0))));
  EXPECT_TRUE(FailsWith(check.Finish(), Code::kCorrupt, "map 1"));
  EXPECT_TRUE(Succeeds(check.Take(0, 1, Second(1))));
  EXPECT_TRUE(Succeeds(check.Finish()));
}

TEST_F(BenchCheck, RefusesChangedDividedRepeatedAndMisplacedBatches) {
  std::string changed = First(0);
  changed.back() ^= 1;
  for (const std::string& batches : {changed, First(0).substr(0, 1000), First(0) + First(0), Second(0), First(1),
                                     First(0, 1), First(0) + Second(0) + "x"}) {
    EXPECT_TRUE(FailsWith(Take(0, batches), Code::kCorrupt));
  }
  EXPECT_TRUE(FailsWith(Take(2, First(0)), Code::kCorrupt));
  EXPECT_TRUE(FailsWith(PartitionCheck(data_, 0).Take(1, 0, First(0, 1)), Code::kCorrupt));
}

}  // namespace
}  // namespace croupier::cli
