// croupier read

#include <fmt/core.h>
#include <unistd.h>

#include "client/cli/connection.h"
#include "client/cli/options.h"
#include "client/cli/output.h"
#include "client/cli/progress.h"
#include "common/base/limits.h"

namespace croupier::cli {
namespace {

// Smaller results are gathered, so that they share a system call.
constexpr std::size_t kPrintSize = 64 * kKiB;

Status PrintAll(Reader& reader) {
  Progress progress("reading", {}, ::isatty(STDOUT_FILENO) != 1);
  std::string gathered;
  while (const auto batches = reader.Next()) {
    const ByteView data = batches->data;
    progress.Add(data.size());
    if (gathered.size() + data.size() > kPrintSize) {
      RETURN_IF_ERROR(Print(gathered));
      gathered.clear();
    }
    if (data.size() > kPrintSize) {
      RETURN_IF_ERROR(Print(data));
    } else {
      gathered += data;
    }
  }
  return Print(gathered);
}

class ReadCommand final : public Command {
 public:
  Usage Describe() override {
    return {"read", "Print what the maps wrote to some or all partitions",
            connection_.After({
                ShuffleArgument(target_),
                {"--partition", "P[-Q]", "Only these partitions, with both ends included",
                 RangeSetter(partitions_, kMaxPartitions)},
                {"--map", "I[-J]", "Only from these maps, with both ends included", RangeSetter(maps_, kMaxMaps)},
            }),
            "It waits for maps that have not committed, up to the timeout. The output is complete only with exit\n"
            "status 0. With status 3, data is lost, and the last line of the message lists the maps to run again.\n"
            "Example: croupier read etl/0 --partition 0-15 | sort"};
  }

  Status Run() override {
    const Shuffle shuffle = connection_.Open(target_.application).OpenShuffle(target_.shuffle);
    ReaderOptions options;
    ASSIGN_OR_RETURN(options.partitions, Select(partitions_, shuffle.partitions(), "partition"));
    ASSIGN_OR_RETURN(options.maps, Select(maps_, shuffle.maps(), "map"));
    Reader reader = shuffle.OpenReader(options);
    return PrintAll(reader);
  }

 private:
  // Checked here, because the library would explain itself in half-open ranges.
  Result<IndexRange> Select(std::optional<Range> range, std::uint32_t count, std::string_view noun) const {
    if (!range) return IndexRange{};
    if (range->end <= count) return IndexRange{range->begin, range->end};
    return Status(Code::kInvalid,
                  fmt::format("--{0}: {1}/{2} has no {0} {3}; {4}", noun, target_.application, target_.shuffle,
                              range->end - 1, count == 0 ? "it has none" : fmt::format("its last is {}", count - 1)));
  }

  Connection connection_;
  Target target_;
  std::optional<Range> partitions_;
  std::optional<Range> maps_;
};

}  // namespace

std::unique_ptr<Command> NewReadCommand() { return std::make_unique<ReadCommand>(); }

}  // namespace croupier::cli
