#include "common/config/units.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "tests/support/status_matchers.h"

namespace croupier {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using test::Succeeds;

TEST(UnitsTest, SizesAreReadInTheSpellingsThatPeopleType) {
  const std::pair<const char*, std::uint64_t> cases[] = {{"512MiB", 512 * kMiB},
                                                         {"512Mi", 512 * kMiB},
                                                         {"512m", 512 * kMiB},
                                                         {" 512 mib ", 512 * kMiB},
                                                         {"512\u00a0M", 512 * kMiB},
                                                         {"1.5 GB", 1'500'000'000},
                                                         {".5g", 512 * kMiB},
                                                         {"0.1KiB", 102},
                                                         {"10TiB", 10 * kKiB * kGiB},
                                                         {"7 bytes", 7},
                                                         {"0", 0}};
  for (const auto& [text, count] : cases) {
    ASSERT_TRUE(Succeeds(ParseBytes(text)));
    EXPECT_EQ(ParseBytes(text)->count, count) << text;
  }
}

TEST(UnitsTest, DurationsAreReadInTheSpellingsThatPeopleType) {
  const std::pair<const char*, Duration> cases[] = {{"30s", 30s},     {"5min", 5min},       {"5m", 5min},
                                                    {"250ms", 250ms}, {"1.5 Hours", 90min}, {"1h30m", 90min},
                                                    {"2d", 48h},      {"10µs", 10us},       {"0", 0s}};
  for (const auto& [text, duration] : cases) {
    ASSERT_TRUE(Succeeds(ParseDuration(text)));
    EXPECT_EQ(*ParseDuration(text), duration) << text;
  }
}

TEST(UnitsTest, NumberWithoutAUnitIsRefused) {
  EXPECT_TRUE(FailsWith(ParseBytes("512"), Code::kInvalid, "needs a unit; write a size such as 512MiB"));
  EXPECT_TRUE(FailsWith(ParseDuration("30"), Code::kInvalid, "needs a unit"));
  EXPECT_TRUE(FailsWith(ParseDuration("1m30"), Code::kInvalid, "needs a unit"));
}

TEST(UnitsTest, DoubtfulValuesAreRefusedWithTheReason) {
  EXPECT_TRUE(FailsWith(ParseBytes("1,5GB"), Code::kInvalid, "comma"));
  EXPECT_TRUE(FailsWith(ParseBytes("-1GiB"), Code::kInvalid, "negative"));
  EXPECT_TRUE(FailsWith(ParseBytes("30s"), Code::kInvalid, "unknown unit"));
  EXPECT_TRUE(FailsWith(ParseBytes("0.1B"), Code::kInvalid, "too small"));
  EXPECT_TRUE(FailsWith(ParseBytes(std::string(60, '9') + "PiB"), Code::kInvalid, "limit"));
  EXPECT_TRUE(FailsWith(ParseDuration("1000000d"), Code::kInvalid, "limit"));
  for (const char* text : {"", "MiB", "1.2.3MiB", "1 000 MB", "1e3MB", "1GiB 2MiB", "50%"}) {
    EXPECT_TRUE(FailsWith(ParseBytes(text), Code::kInvalid)) << text;
  }
  EXPECT_TRUE(FailsWith(ParseDuration("1s1s"), Code::kInvalid));
}

RC_GTEST_PROP(UnitsTest, FormattedValuesParseBackExactly, (std::uint32_t digits)) {
  const std::uint64_t count = std::uint64_t{digits} * *rc::gen::element<std::uint64_t>(1, 1000, kMiB, 1'000'000);
  RC_ASSERT(ParseBytes(FormatBytes({count}))->count == count);
  const Duration duration(count);
  RC_ASSERT(ParseDuration(FormatDuration(duration))->count() == duration.count());
}

TEST(UnitsTest, FormattingPicksTheLargestUnit) {
  EXPECT_EQ(FormatBytes({1536 * kMiB}), "1536MiB");
  EXPECT_EQ(FormatBytes({1'500'000'000}), "1500MB");
  EXPECT_EQ(FormatDuration(300s), "5min");
  EXPECT_EQ(DescribeBytes({1536 * kMiB}), "1.5 GiB");
  EXPECT_EQ(DescribeBytes({kMiB - 1}), "1.0 MiB");
  EXPECT_EQ(DescribeBytes({312}), "312 B");
}

}  // namespace
}  // namespace croupier
