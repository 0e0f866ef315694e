// croupier bench

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "client/cli/bench_data.h"
#include "client/cli/connection.h"
#include "client/cli/options.h"
#include "client/cli/output.h"
#include "client/cli/progress.h"
#include "client/cli/stop_signals.h"
#include "common/base/text.h"
#include "common/config/units.h"

namespace croupier::cli {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// The data of a benchmark that could not delete it goes after this.
constexpr auto kKeep = 60s;
// How long a stopped benchmark waits for the master before it leaves its data to the lease.
constexpr auto kCleanUpTime = 5s;

// Runs tasks on several threads, until the first failure. Thread-safe.
class Tasks {
 public:
  Status Run(std::uint32_t count, const std::function<Status(std::uint32_t)>& task) {
    std::atomic<std::uint32_t> next = 0;
    const auto work = [&] {
      try {
        for (std::uint32_t index = next++; index < count && !stop_.stop_requested(); index = next++) {
          if (Status status = task(index); !status.ok()) Fail(std::move(status));
        }
      } catch (const Error& error) {
        Fail(ToStatus(error));
      }
    };
    // More threads than cores, since each task ends with a wait for the cluster.
    std::vector<std::jthread> threads(std::clamp(2 * std::thread::hardware_concurrency(), 4U, 32U));
    for (std::jthread& thread : threads) thread = std::jthread(work);
    threads.clear();
    const std::lock_guard lock(mutex_);
    return failure_;
  }

  void Fail(Status status) {
    {
      const std::lock_guard lock(mutex_);
      if (failure_.ok()) failure_ = std::move(status);
    }
    stop_.request_stop();
  }

  std::stop_token stop_token() const { return stop_.get_token(); }

 private:
  std::stop_source stop_;
  std::mutex mutex_;
  Status failure_;
};

void FailOnSignal(const StopSignals& signals, Tasks& tasks, const std::stop_token& finished) {
  while (!signals.Wait(50ms)) {
    if (finished.stop_requested()) return;
  }
  tasks.Fail({Code::kCancelled, "interrupted"});
  const TimePoint deadline = std::chrono::steady_clock::now() + kCleanUpTime;
  while (!finished.stop_requested()) {
    if (std::chrono::steady_clock::now() > deadline) {
      Say("interrupted; the master does not answer, and will delete the data when its lease ends");
      std::_Exit(ExitStatus(Code::kCancelled));
    }
    signals.Wait(50ms);
  }
}

class BenchCommand final : public Command {
 public:
  Usage Describe() override {
    return {"bench", "Measure a shuffle of generated data, and check all of it",
            connection_.After({
                {.name = "--bytes",
                 .value = "SIZE",
                 .help = "The shuffle's size before compression, such as 2GiB",
                 .set = [this](std::string_view text) -> Status {
                   ASSIGN_OR_RETURN(total_, ParseBytes(text));
                   return {};
                 },
                 .required = true},
                MapsOption(shape_.maps, 1),
                PartitionsOption(shape_.partitions),
                {"--codec", "NAME", "lz4, zstd or none (default: lz4)",
                 [this](std::string_view text) { return SetCodec(text); }},
                ReplicasOption(shape_.replicas),
                connection_.TagsOption(),
                JsonOption(json_),
            }),
            "It writes every map, reads each partition by itself, and deletes the shuffle.\n"
            "Example: croupier bench --bytes 2GiB --maps 256 --partitions 2000"};
  }

  Status Run() override {
    const StopSignals signals;
    const std::jthread watcher([&](const std::stop_token& finished) { FailOnSignal(signals, tasks_, finished); });

    const Client client = connection_.Open(fmt::format("bench-{:016x}", RandomId()));
    const Status measured = Measure(client.CreateShuffle(0, shape_));
    try {
      client.DeleteApplication();
    } catch (const Error& error) {
      Say(fmt::format("warning: the data stays until its lease ends: {}", error.what()));
    }
    RETURN_IF_ERROR(measured);

    if (json_) {
      return Print(fmt::format(R"({{"bytes":{},"write_seconds":{:.6f},"read_seconds":{:.6f}}})"
                               "\n",
                               total_.count, write_seconds_, read_seconds_));
    }
    return Print(FormatTable({
        {"bytes", fmt::format("{}", total_.count), DescribeBytes(total_)},
        {"write_seconds", fmt::format("{:.3f}", write_seconds_), DescribeRate(total_, write_seconds_)},
        {"read_seconds", fmt::format("{:.3f}", read_seconds_), DescribeRate(total_, read_seconds_)},
    }));
  }

 private:
  Status SetCodec(std::string_view name) {
    for (const auto& [known, codec] :
         {std::pair{"lz4", Compression::kLz4}, {"zstd", Compression::kZstd}, {"none", Compression::kNone}}) {
      if (name != known) continue;
      codec_ = codec;
      return {};
    }
    return {Code::kInvalid, Quoted(name) + " is not lz4, zstd or none"};
  }

  Status Measure(const Shuffle& shuffle) {
    const BenchData data(total_, shape_.maps, shape_.partitions);
    {
      Progress progress("writing", total_);
      RETURN_IF_ERROR(tasks_.Run(shape_.maps, [&](MapIndex map) { return WriteMap(shuffle, data, map, progress); }));
      write_seconds_ = progress.seconds();
    }
    Progress progress("reading", total_);
    RETURN_IF_ERROR(tasks_.Run(shape_.partitions,
                               [&](Partition partition) { return ReadPartition(shuffle, data, partition, progress); }));
    read_seconds_ = progress.seconds();
    return {};
  }

  // Goes round the partitions, a batch at a time.
  Status WriteMap(const Shuffle& shuffle, const BenchData& data, MapIndex map, Progress& progress) const {
    Writer writer = shuffle.OpenWriter({.map = map, .codec = codec_});
    const std::stop_callback cancel(tasks_.stop_token(), [&] { writer.Cancel(); });
    for (std::uint64_t position = 0; position < data.Size(map, 0); position += data.Batch(map, 0, position).size()) {
      std::uint64_t written = 0;
      for (Partition partition = 0; partition < shape_.partitions; ++partition) {
        const ByteView batch = data.Batch(map, partition, position);
        if (batch.empty()) break;
        writer.Write(partition, batch);
        written += batch.size();
      }
      progress.Add(written);
    }
    writer.Commit();
    return {};
  }

  Status ReadPartition(const Shuffle& shuffle, const BenchData& data, Partition partition, Progress& progress) const {
    Reader reader = shuffle.OpenReader({.partitions = {partition, partition + 1}});
    const std::stop_callback cancel(tasks_.stop_token(), [&] { reader.Cancel(); });
    PartitionCheck check(data, partition);
    while (const auto batches = reader.Next()) {
      RETURN_IF_ERROR(check.Take(batches->partition, batches->map, batches->data));
      progress.Add(batches->data.size());
    }
    return check.Finish();
  }

  Connection connection_;
  Bytes total_;
  ShuffleOptions shape_{.keep = kKeep};
  Compression codec_ = Compression::kLz4;
  bool json_ = false;
  Tasks tasks_;
  double write_seconds_ = 0;
  double read_seconds_ = 0;
};

}  // namespace

std::unique_ptr<Command> NewBenchCommand() { return std::make_unique<BenchCommand>(); }

}  // namespace croupier::cli
