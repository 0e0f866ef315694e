#include "common/daemon/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>

#include "common/base/text.h"

namespace croupier {
namespace {

// Never destroyed, since a library's threads may log while the process exits.
spdlog::logger& Logger() {
  static spdlog::logger* const logger = [] {
    auto* created = new spdlog::logger("croupier", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    created->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
    return created;
  }();
  return *logger;
}

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return kLevels[static_cast<std::size_t>(level)];
}

}  // namespace

void SetLogLevel(LogLevel level) { Logger().set_level(ToSpdlog(level)); }

void LogFormatted(LogLevel level, fmt::string_view format, fmt::format_args arguments) {
  if (!Logger().should_log(ToSpdlog(level))) return;
  const std::string line = Escaped(fmt::vformat(format, arguments));
  Logger().log(ToSpdlog(level), spdlog::string_view_t(line));
}

}  // namespace croupier
