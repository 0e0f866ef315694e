#include "common/config/settings.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <fstream>

#include "common/base/limits.h"
#include "common/config/source.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_dir.h"

namespace croupier {
namespace {

using namespace std::chrono_literals;
using Paths = std::vector<std::filesystem::path>;
using test::FailsWith;
using test::Succeeds;

// A program with a setting of each kind.
struct Program {
  Program() {
    settings.Add("worker.dirs", &dirs, "Directories.").Required();
    settings.Add("worker.host", &host, HostType(), "Host.");
    settings.Add("worker.port", &port, "Port.");
    settings.Add("worker.zone", &zone, "Zone.");
    settings.Add("worker.masters", &masters, "Masters.");
    settings.Add("worker.timeout", &timeout, "Timeout.");
    settings.Add("worker.reserve", &reserve, "Reserve.");
    settings.Add("worker.memory", &memory, "Memory.").AtLeast({128 * kMiB}).Derived([this] {
      return Bytes{dirs.size() * kGiB};
    });
    settings.Add("worker.profiler.enabled", &enabled, "Enabled.");
    settings.Add("worker.profiler.local_dir", &local_dir, "Directory.");
    settings.Add("log.level", &level, ChoiceType<int>({{"info", 1}, {"error", 2}}), "Level.");
    settings.AddForeignSection("master", "croupier-master");
  }

  Status Load(const std::string& bytes, const std::vector<std::string>& overrides = {}) {
    const test::TempDir dir;
    std::ofstream(dir.path() / "w.yaml", std::ios::binary) << bytes;
    ASSIGN_OR_RETURN(const auto assignments, ReadAssignments(dir.path() / "w.yaml", overrides));
    return settings.Apply(assignments);
  }

  Paths dirs;
  std::string host = "127.0.0.1";
  std::uint16_t port = 9095;
  std::string zone;
  std::vector<HostPort> masters = {{"127.0.0.1", 9097}};
  Duration timeout = 30s;
  std::optional<Bytes> reserve;
  Bytes memory;
  bool enabled = true;
  std::filesystem::path local_dir;
  int level = 1;
  Settings settings;
};

::testing::AssertionResult Refuses(const std::string& bytes, std::string_view words,
                                   const std::vector<std::string>& overrides = {}) {
  return FailsWith(Program().Load(bytes, overrides), Code::kInvalid, words);
}

// `text` must be Latin-1, so that each byte is one code unit.
std::string Widened(std::string_view text, std::size_t width, bool big_endian) {
  const std::string zeros(width - 1, '\0');
  std::string bytes;
  for (const char c : text) bytes += big_endian ? zeros + c : c + zeros;
  return bytes;
}

TEST(SettingsTest, NestedAndDottedKeysFillTheFields) {
  Program program;
  ASSERT_TRUE(Succeeds(program.Load(R"(
worker:
  dirs: [/a/, /b/./c]
  masters:
    - m-1:1
    - "[::1]:2"
  profiler.enabled: No
worker.timeout: 5min
log: {level: ERROR}
)")));
  EXPECT_EQ(program.dirs, (Paths{"/a", "/b/c"}));
  EXPECT_EQ(ToString(program.masters), "m-1:1,[::1]:2");
  EXPECT_FALSE(program.enabled);
  EXPECT_EQ(program.timeout, 5min);
  EXPECT_EQ(program.level, 2);
  EXPECT_EQ(program.port, 9095);
}

TEST(SettingsTest, SingleRelativePathIsAListOfOneAbsolutePath) {
  Program program;
  ASSERT_TRUE(Succeeds(program.Load("worker.dirs: data")));
  EXPECT_EQ(program.dirs, Paths{std::filesystem::current_path() / "data"});
}

TEST(SettingsTest, LastOverrideBeatsTheFile) {
  Program program;
  ASSERT_TRUE(Succeeds(program.Load("worker: {dirs: /a, port: 1, memory: 512m, zone: z}",
                                    {"worker.port=2", "worker.port=3", "worker.dirs=[/x, /y=z]", "worker.memory=auto",
                                     "worker.zone=", "worker.profiler={enabled: false}"})));
  EXPECT_EQ(program.port, 3);
  EXPECT_EQ(program.dirs, (Paths{"/x", "/y=z"}));
  EXPECT_EQ(program.memory.count, 2 * kGiB);
  EXPECT_EQ(program.zone, "");
  EXPECT_FALSE(program.enabled);
}

TEST(SettingsTest, OverridesTakeIpv6WithoutQuotes) {
  Program program;
  ASSERT_TRUE(Succeeds(program.Load("", {"worker.dirs=/a", "worker.host=::", "worker.masters=[::1]:1,[::1]:2"})));
  EXPECT_EQ(program.host, "::");
  EXPECT_EQ(ToString(program.masters), "[::1]:1,[::1]:2");
}

TEST(SettingsTest, EffectiveSettingsLoadAgain) {
  Program first;
  ASSERT_TRUE(Succeeds(first.Load("worker: {dirs: ['/a #b', '/c: d'], host: '::', masters: '[::1]:1', zone: 'null'}")));
  const std::string yaml = first.settings.ToYaml();
  EXPECT_NE(yaml.find("\n  memory: 2GiB\n"), std::string::npos) << yaml;
  Program second;
  ASSERT_TRUE(Succeeds(second.Load(yaml))) << yaml;
  EXPECT_EQ(second.settings.ToYaml(), yaml);
  EXPECT_EQ(second.dirs, (Paths{"/a #b", "/c: d"}));
  EXPECT_EQ(second.zone, "null");
}

TEST(SettingsTest, FileReadsAlikeHoweverItWasSaved) {
  const std::string latin = "worker:\r\n  dirs: /caf\xe9\r\n";
  for (const std::string& bytes : std::vector<std::string>{
           "\ufeffworker:\r\n  dirs: /café\r\n", "worker:\r  dirs: /café\r", "---\nworker:\n  dirs: /café\n...\n",
           "worker:\n\t\n  dirs: /café\n  profiler:\n---\n# nothing\n", "{\n\t\"worker\": {\"dirs\": \"/café\"}\n}",
           "\xff\xfe" + Widened(latin, 2, false), "\xfe\xff" + Widened(latin, 2, true), Widened(latin, 2, false),
           Widened(latin, 2, true), Widened(latin, 4, false), Widened(latin, 4, true)}) {
    Program program;
    ASSERT_TRUE(Succeeds(program.Load(bytes))) << Escaped(bytes);
    EXPECT_EQ(program.dirs, Paths{"/café"}) << Escaped(bytes);
  }
  EXPECT_TRUE(Refuses(latin, "w.yaml:2: \"/caf\\xe9\" is not one line of printable UTF-8"));
  EXPECT_TRUE(Refuses(Widened(latin, 2, false) + "x", "damaged UTF-16"));
}

TEST(SettingsTest, AliasesStandForValues) {
  Program program;
  ASSERT_TRUE(Succeeds(program.Load("worker: {profiler.local_dir: &d /a, dirs: [*d, /b]}")));
  EXPECT_EQ(program.dirs, (Paths{"/a", "/b"}));
  EXPECT_TRUE(Refuses("worker: &w\n  profiler: *w", "w.yaml:2: an alias may stand only for a value"));
}

TEST(SettingsTest, UnknownKeyGetsItsLineAndASuggestion) {
  EXPECT_TRUE(
      Refuses("worker:\r\n  profiler:\r\n    localdir: /a",
              R"(w.yaml:3: unknown key "worker.profiler.localdir"; did you mean "worker.profiler.local_dir"?)"));
  EXPECT_TRUE(Refuses("worker:\nmemory: 1g", R"(w.yaml:2: unknown key "memory"; did you mean "worker.memory"?)"));
  EXPECT_TRUE(Refuses("", R"(--set: unknown key "worker.dir"; did you mean "worker.dirs"?)", {"worker.dir=/a"}));
  EXPECT_TRUE(Refuses("colour: {}", R"(w.yaml:1: unknown key "colour"; --help)"));
  EXPECT_TRUE(Refuses("master:\n  dir: /a", "w.yaml:2: key \"master.dir\" is for croupier-master"));
}

TEST(SettingsTest, RepeatedKeyGetsBothLines) {
  EXPECT_TRUE(Refuses("worker:\n  port: 1\n  port: 2", "w.yaml:3: key \"worker.port\" is repeated from line 2"));
  EXPECT_TRUE(Refuses("worker.port: 1\nworker:\n  port: 2", "w.yaml:3: key \"worker.port\" is repeated from line 1"));
  EXPECT_TRUE(Refuses("worker:\n  port: 1\nworker:\n  zone: a", "w.yaml:3: key \"worker\" is repeated"));
}

TEST(SettingsTest, WrongValueGetsItsLineAndKey) {
  EXPECT_TRUE(Refuses("\nworker.port: 65536", "w.yaml:2: worker.port: \"65536\" is not a port"));
  EXPECT_TRUE(Refuses("worker.port: [1]", "w.yaml:1: worker.port: a list is the wrong type"));
  EXPECT_TRUE(Refuses("worker.port:", "w.yaml:1: worker.port: no value"));
  EXPECT_TRUE(Refuses("worker.port: {a: 1}", "w.yaml:1: worker.port takes a value"));
  EXPECT_TRUE(Refuses("worker.profiler: true", "w.yaml:1: \"worker.profiler\" is a section"));
  EXPECT_TRUE(Refuses("worker.profiler.enabled: maybe", "neither true nor false"));
  EXPECT_TRUE(Refuses("worker.timeout: 30", "w.yaml:1: worker.timeout: \"30\" needs a unit"));
  EXPECT_TRUE(Refuses("log.level: loud", "use one of info, error"));
  EXPECT_TRUE(Refuses("worker.dirs: /a\nworker.memory: 64m", "w.yaml:2: worker.memory: 64MiB is too small"));
}

TEST(SettingsTest, RequiredSettingMustHaveAValue) {
  EXPECT_TRUE(Refuses("", "worker.dirs: this setting is required"));
  EXPECT_TRUE(Refuses("worker.dirs: []", "no value"));
  EXPECT_TRUE(Refuses("", "no value", {"worker.dirs="}));
  EXPECT_TRUE(Refuses("", "KEY=VALUE", {"worker.dirs"}));
}

TEST(SettingsTest, PathThatWouldNotMeanWhatItSaysIsRefused) {
  EXPECT_TRUE(Refuses("worker.dirs: ~/data", "only a shell expands"));
  EXPECT_TRUE(Refuses("worker.dirs: $HOME/data", "only a shell expands"));
  EXPECT_TRUE(Refuses("worker.dirs: ~", "a lone ~"));
  EXPECT_TRUE(Refuses("worker.dirs: /a,/b", "several paths"));
  EXPECT_TRUE(Refuses("worker.dirs: [/a, /a/]", "listed twice"));
}

TEST(SettingsTest, BrokenYamlGetsItsLine) {
  EXPECT_TRUE(Refuses("worker:\n\tdirs: /a", "w.yaml:2: YAML forbids tabs"));
  EXPECT_TRUE(Refuses("worker.dirs: /a\n---\nworker.port: 1", "w.yaml:3: a second YAML document"));
  EXPECT_TRUE(Refuses("worker.dirs=/a", "w.yaml:1: \"worker.dirs=/a\" is no setting"));
  EXPECT_TRUE(Refuses("worker.dirs: \"/a\n", "w.yaml:1: not valid YAML"));
  EXPECT_TRUE(Refuses(",", "w.yaml:1: not valid YAML"));
  EXPECT_TRUE(Refuses("worker.dirs: " + std::string(5000, '['), "w.yaml:1: "));
}

TEST(SettingsTest, DebrisOfPastingIsNamed) {
  EXPECT_TRUE(Refuses("```yaml\nworker.dirs: /a\n```", "w.yaml:1: ``` is Markdown"));
  for (const char* line : {"\u00a0\u00a0dirs: /a", "  dirs:\u00a0/a", "  dirs\u00a0: /a", "  dirs: /disk1\u00a0"}) {
    EXPECT_TRUE(Refuses(std::string("worker:\n") + line, "w.yaml:2: the line has a no-break space")) << line;
  }
  EXPECT_TRUE(Succeeds(Program().Load("#\u00a0Note\nworker.dirs: /a #\u00a0Note\nworker.memory: 512\u00a0MiB")));
}

TEST(SettingsTest, FileMayFillItsLimitButNotPassIt) {
  std::string text = "worker.dirs: /a\n#";
  text.resize(kMaxConfigFileSize, '#');
  EXPECT_TRUE(Succeeds(Program().Load(text)));
  EXPECT_TRUE(Refuses(text + "#", "limit of 1MiB"));
}

TEST(SettingsTest, UnreadableFileIsAConfigurationError) {
  const test::TempDir dir;
  EXPECT_TRUE(FailsWith(ReadAssignments(dir.path() / "gone.yaml", {}), Code::kInvalid, "gone.yaml: cannot open"));
  EXPECT_TRUE(FailsWith(ReadAssignments(dir.path(), {}), Code::kInvalid, "Is a directory"));
}

RC_GTEST_PROP(SettingsTest, AnyFileLoadsOrGetsOneLine, ()) {
  const auto piece = rc::gen::element<std::string>("worker", "dirs", ".", ": ", "\n", "  ", "- ", "[", "]", "{", "}",
                                                   ",", "&a ", "*a", "? ", "---", "\"", "~", "/x", "!t ", "|", "\xff");
  std::string text;
  for (const std::string& each : *rc::gen::container<Words>(piece)) text += each;
  const Status status = Program().Load(text);
  RC_ASSERT(status.ok() || (status.code() == Code::kInvalid && IsPrintable(status.message())));
}

}  // namespace
}  // namespace croupier
