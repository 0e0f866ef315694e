// croupier write

#include <fmt/core.h>

#include <limits>

#include "client/cli/connection.h"
#include "client/cli/lines.h"
#include "client/cli/options.h"
#include "client/cli/output.h"
#include "client/cli/progress.h"
#include "common/base/limits.h"

namespace croupier::cli {
namespace {

// Drawn attempt ids stay below this, so that any JSON reader keeps them exact.
constexpr std::uint64_t kDrawnAttempts = std::uint64_t{1} << 53;

bool StartsLikeUtf16(ByteView text) { return text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"); }

class WriteCommand final : public Command {
 public:
  Usage Describe() override {
    const auto set_file = [this](std::string_view text) {
      file_ = text;
      return Status();
    };
    return {"write", "Write lines as one attempt of a map, and commit it",
            connection_.After({
                ShuffleArgument(target_),
                {"FILE", "", "The lines (default: standard input)", set_file},
                {.name = "--map",
                 .value = "I",
                 .help = "The map's index, from 0",
                 .set = NumberSetter(attempt_.map, 0, kMaxMaps - 1),
                 .required = true},
                {"--attempt", "N", "The attempt's id (default: a new one)",
                 NumberSetter(attempt_.attempt, 0, std::numeric_limits<std::uint64_t>::max())},
                JsonOption(json_),
            }),
            "A line's key is the text before its first tab, or all of it. Equal keys go to the same partition.\n"
            "Lines are bytes and stay unchanged, but a last line without a line feed gets one.\n"
            "Example: croupier write etl/0 --map 3 part-3.tsv"};
  }

  Status Run() override {
    ASSIGN_OR_RETURN(LineReader input, LineReader::Open(file_));
    const Shuffle shuffle = connection_.Open(target_.application).OpenShuffle(target_.shuffle);
    Writer writer = shuffle.OpenWriter(attempt_);
    RETURN_IF_ERROR(Copy(input, writer, shuffle.partitions()));

    const bool chosen = writer.Commit();
    if (!chosen) {
      Say(fmt::format("attempt {} is committed but not chosen: reads of {}/{} keep to an earlier attempt of map {}",
                      attempt_.attempt, target_.application, target_.shuffle, attempt_.map));
    }
    if (!json_) return {};
    return Print(fmt::format(R"({{"map":{},"attempt":{},"lines":{},"bytes":{},"chosen":{}}})"
                             "\n",
                             attempt_.map, attempt_.attempt, lines_, bytes_, chosen));
  }

 private:
  Status Copy(LineReader& input, Writer& writer, std::uint32_t partitions) {
    Progress progress("writing", input.size(), !input.interactive());
    while (true) {
      ASSIGN_OR_RETURN(ByteView text, input.Next());
      if (text.empty()) return {};
      if (bytes_ == 0 && StartsLikeUtf16(text)) {
        Say("warning: " + input.name() +
            " looks like UTF-16, whose characters may be cut at line ends; convert it with `iconv -f UTF-16 -t UTF-8`");
      }
      bytes_ += text.size();
      progress.Add(text.size());
      while (!text.empty()) {
        const ByteView line = text.substr(0, text.find('\n') + 1);
        writer.Write(PartitionOfLine(line, partitions), line);
        text.remove_prefix(line.size());
        ++lines_;
      }
    }
  }

  Connection connection_;
  Target target_;
  std::string file_ = "-";
  WriterOptions attempt_{.attempt = RandomId() % kDrawnAttempts};
  bool json_ = false;
  std::uint64_t lines_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace

std::unique_ptr<Command> NewWriteCommand() { return std::make_unique<WriteCommand>(); }

}  // namespace croupier::cli
