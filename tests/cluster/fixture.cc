#include "tests/cluster/fixture.h"

#include <algorithm>
#include <future>

#include "common/base/text.h"
#include "common/rpc/master_client.h"

namespace croupier::test {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

constexpr std::size_t kBatchSize = 10'000;

std::string Describe(const Contents::key_type& key) {
  return "partition " + std::to_string(key.first) + " of map " + std::to_string(key.second);
}

}  // namespace

std::string Noise(std::size_t size, std::uint64_t seed) {
  std::string noise(size + sizeof seed, '\0');
  char* const end = noise.data() + size;
  for (char* at = noise.data(); at < end; at += sizeof seed) {  // SplitMix64.
    std::uint64_t value = seed += 0x9E3779B97F4A7C15;
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
    value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
    Store(at, value ^ (value >> 31));
  }
  noise.resize(size);
  return noise;
}

Contents MakeContents(Range partitions, Range maps, std::size_t size, std::uint64_t seed) {
  Contents contents;
  for (Partition partition = partitions.begin; partition < partitions.end; ++partition) {
    for (MapIndex map = maps.begin; map < maps.end; ++map) {
      contents[{partition, map}] = Noise(size, seed << 48 | std::uint64_t{map} << 24 | partition);
    }
  }
  return contents;
}

Contents Subset(const Contents& contents, Range partitions, Range maps) {
  Contents subset;
  for (const auto& [key, bytes] : contents) {
    if (partitions.Contains(key.first) && maps.Contains(key.second)) subset[key] = bytes;
  }
  return subset;
}

void WriteTo(Writer& writer, MapIndex map, const Contents& contents) {
  for (const auto& [key, bytes] : contents) {
    if (key.second != map) continue;
    for (std::size_t at = 0; at < bytes.size(); at += kBatchSize) {
      writer.Write(key.first, ByteView(bytes).substr(at, kBatchSize));
    }
  }
}

bool RunMap(const Shuffle& shuffle, const WriterOptions& attempt, const Contents& contents) {
  Writer writer = shuffle.OpenWriter(attempt);
  WriteTo(writer, attempt.map, contents);
  return writer.Commit();
}

void RunMaps(const Shuffle& shuffle, Range maps, const Contents& contents, Compression codec) {
  for (MapIndex map = maps.begin; map < maps.end; ++map) {
    EXPECT_TRUE(RunMap(shuffle, {.map = map, .codec = codec}, contents)) << "map " << map << " was not chosen";
  }
}

Contents ReadRest(Reader& reader, Contents contents) {
  while (const auto batches = reader.Next()) contents[{batches->partition, batches->map}] += batches->data;
  return contents;
}

AssertionResult Same(const Contents& actual, const Contents& expected) {
  for (const auto& [key, bytes] : expected) {
    const auto found = actual.find(key);
    if (found == actual.end()) return AssertionFailure() << Describe(key) << " is missing";
    if (found->second == bytes) continue;
    return AssertionFailure() << Describe(key) << " differs; it has " << found->second.size() << " bytes, and "
                              << bytes.size() << " were written";
  }
  for (const auto& entry : actual) {
    if (!expected.contains(entry.first)) return AssertionFailure() << Describe(entry.first) << " was not expected";
  }
  return AssertionSuccess();
}

AssertionResult ReadsAs(const Shuffle& shuffle, const Contents& expected, const ReaderOptions& options) {
  try {
    Reader reader = shuffle.OpenReader(options);
    return Same(ReadRest(reader), expected);
  } catch (const Error& error) {
    return AssertionFailure() << error.what();
  }
}

std::optional<Error> ErrorOf(const std::function<void()>& action) {
  try {
    action();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

void InParallel(std::uint32_t count, const std::function<void(std::uint32_t)>& task) {
  std::vector<std::future<void>> threads(count);
  for (std::uint32_t index = 0; index < count; ++index) threads[index] = std::async(std::launch::async, task, index);
  for (std::future<void>& thread : threads) thread.get();
}

AssertionResult Exits(const Outcome& outcome, int status, std::string_view words) {
  // A sanitizer's own exit status could pass for the one that is expected.
  const bool sound =
      outcome.err.find("Sanitizer:") == std::string::npos && outcome.err.find("runtime error:") == std::string::npos;
  if (sound && outcome.status == status && outcome.err.find(words) != std::string::npos) return AssertionSuccess();
  return AssertionFailure() << "exit status " << outcome.status << "\nstandard output: " << outcome.out.substr(0, 4000)
                            << "\nstandard error: " << outcome.err;
}

Command Shell(const std::string& script, const std::vector<std::string>& arguments) {
  Command command{.arguments = {"bash", "-euo", "pipefail", "-c", "PATH=$PROGRAMS:$PATH; " + script, "bash"},
                  .environment = {"PROGRAMS=" + BuiltProgram(""), "LC_ALL=C"}};
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  return command;
}

std::vector<std::string> SortedLines(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    lines.emplace_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(lines.back().size());
  }
  std::ranges::sort(lines);
  return lines;
}

void ClusterTest::StartCluster(const ClusterOptions& options) {
  auto started = Cluster::Start(options);
  if (!started.ok()) throw std::runtime_error(started.status().message());
  cluster_ = *std::move(started);
}

void ClusterTest::TearDown() {
  if (!cluster_) return;
  EXPECT_TRUE(Succeeds(cluster_->Stop()));
  if (HasFailure()) std::fputs(cluster_->Logs().c_str(), stderr);
}

Client ClusterTest::Connect(const std::string& application, std::uint64_t memory_bytes) {
  return Client({.application = application, .masters = cluster_->address(), .memory_bytes = memory_bytes});
}

Client ClusterTest::ConnectImpatiently(std::chrono::milliseconds timeout) {
  return Client({.application = "app", .masters = cluster_->address(), .timeout = timeout});
}

v1::WorkerStatus ClusterTest::StatusOf(int worker) {
  const v1::ClusterStatus status = *(*MasterClient::Create(Split(cluster_->address(), ',')))->GetStatus({}, {});
  for (const v1::WorkerStatus& one : status.workers()) {
    if (ToString(WorkerId{one.report().id()}) == cluster_->worker(worker).id()) return one;
  }
  throw std::runtime_error("the master does not know the worker");
}

Command ClusterTest::ClusterShell(const std::string& script, const std::vector<std::string>& arguments) {
  Command command = Shell(script, arguments);
  command.environment.push_back("CROUPIER_MASTER=" + cluster_->address());
  return command;
}

std::vector<std::filesystem::path> ClusterTest::Segments(int worker) {
  std::vector<std::filesystem::path> files = FilesUnder(cluster_->worker(worker).data_dir() / "segments");
  std::erase_if(files, [](const std::filesystem::path& file) { return file.extension() != ".seg"; });
  return files;
}

}  // namespace croupier::test
