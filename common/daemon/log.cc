#include "common/daemon/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "common/base/text.h"

namespace croupier {
namespace {

// Never destroyed, since a library's threads may log while the process exits.
spdlog::logger& Logger() {
  static spdlog::logger* const logger = [] {
    auto* created = new spdlog::logger("croupier", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    created->set_pattern(LogsToJournal() ? "%v" : "%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
    return created;
  }();
  return *logger;
}

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return kLevels[static_cast<std::size_t>(level)];
}

}  // namespace

bool LogsToJournal() {
  static const bool answer = [] {
    const char* stream = std::getenv("JOURNAL_STREAM");  // NOLINT(concurrency-mt-unsafe): only read.
    struct stat info {};
    return stream != nullptr && ::fstat(STDERR_FILENO, &info) == 0 &&
           fmt::format("{}:{}", info.st_dev, info.st_ino) == stream;
  }();
  return answer;
}

void SetLogLevel(LogLevel level) { Logger().set_level(ToSpdlog(level)); }

void LogFormatted(LogLevel level, fmt::string_view format, fmt::format_args arguments) {
  if (!Logger().should_log(ToSpdlog(level))) return;
  constexpr std::array kPriorities = {"<7>", "<6>", "<4>", "<3>"};
  const std::string line =
      (LogsToJournal() ? kPriorities[static_cast<std::size_t>(level)] : "") + Escaped(fmt::vformat(format, arguments));
  Logger().log(ToSpdlog(level), spdlog::string_view_t(line));
}

}  // namespace croupier
