// What the tests on real processes share: a cluster that must stop cleanly, and data whose exact return can be checked.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/ids.h"
#include "common/proto/master.pb.h"
#include "croupier/croupier.hpp"
#include "tests/support/cluster.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace croupier::test {

// Sanitizers multiply resident memory and time, so the large tests then shrink, and do not judge memory.
inline constexpr bool kSanitized = !std::string_view(CROUPIER_SANITIZER).empty();

// All that each map wrote to each partition, in order. Pairs that got nothing are absent.
using Contents = std::map<std::pair<Partition, MapIndex>, std::string>;

// Incompressible, and the same for the same seed.
std::string Noise(std::size_t size, std::uint64_t seed);

// `size` bytes from each of the maps for each of the partitions. Another `seed` gives other bytes.
Contents MakeContents(Range partitions, Range maps, std::size_t size, std::uint64_t seed = 0);
Contents Subset(const Contents& contents, Range partitions, Range maps);

// Writes what `contents` has of `map`, in batches of at most 10,000 bytes.
void WriteTo(Writer& writer, MapIndex map, const Contents& contents);
// That, as a whole attempt. Returns whether it was chosen.
bool RunMap(const Shuffle& shuffle, const WriterOptions& attempt, const Contents& contents);
void RunMaps(const Shuffle& shuffle, Range maps, const Contents& contents, Compression codec = Compression::kLz4);

// Reads to the end, adding to `contents`.
Contents ReadRest(Reader& reader, Contents contents = {});
::testing::AssertionResult Same(const Contents& actual, const Contents& expected);
::testing::AssertionResult ReadsAs(const Shuffle& shuffle, const Contents& expected, const ReaderOptions& options = {});

std::optional<Error> ErrorOf(const std::function<void()>& action);

// Calls `task` with each index below `count`, each on a thread of its own. Throws what the first one threw.
void InParallel(std::uint32_t count, const std::function<void(std::uint32_t)>& task);

// Whether it ended with `status`, and its standard error has `words`.
::testing::AssertionResult Exits(const Outcome& outcome, int status, std::string_view words = {});

// `bash -c script`, with `arguments` from $1 on and this build's programs first in PATH.
Command Shell(const std::string& script, const std::vector<std::string>& arguments = {});

std::vector<std::string> SortedLines(std::string_view text);

// A failed test shows the daemons' logs.
class ClusterTest : public ::testing::Test {
 protected:
  // Throws if it cannot.
  void StartCluster(const ClusterOptions& options = {});
  void TearDown() override;

  Cluster& cluster() { return *cluster_; }
  // Zero is the library's default for `memory_bytes`.
  Client Connect(const std::string& application = "app", std::uint64_t memory_bytes = 0);
  // With a timeout that a test may wait out.
  Client ConnectImpatiently(std::chrono::milliseconds timeout = std::chrono::seconds(2));
  // The worker's state, and the state of each of its disks, as the master has them.
  v1::WorkerStatus StatusOf(int worker);
  // A `Shell` command that is aimed at this cluster.
  Command ClusterShell(const std::string& script, const std::vector<std::string>& arguments = {});
  std::vector<std::filesystem::path> Segments(int worker = 0);
  const std::filesystem::path& scratch() const { return scratch_.path(); }

 private:
  TempDir scratch_;
  std::unique_ptr<Cluster> cluster_;
};

}  // namespace croupier::test
