#include "common/daemon/daemon.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "common/daemon/log.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_dir.h"

namespace croupier {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using test::Succeeds;
using ::testing::ExitedWithCode;

// A whole daemon, for the child of a death test.
[[noreturn]] void Main(std::vector<std::string> arguments, const std::function<Status(Lifecycle&)>& serve) {
  arguments.insert(arguments.begin(), "croupier-master");
  std::vector<char*> argv;
  argv.reserve(arguments.size());
  for (std::string& argument : arguments) argv.push_back(argument.data());
  Endpoints endpoints;
  Settings settings;
  endpoints.Declare(Role::kMaster, settings);
  ::_exit(RunDaemon(Role::kMaster, static_cast<int>(argv.size()), argv.data(), settings, serve));
}

Status MustNotServe(Lifecycle&) { return {Code::kLost, "served"}; }

TEST(LifecycleTest, ReadyFileExistsOnlyWhileServing) {
  const test::TempDir dir;
  Lifecycle lifecycle(dir.path() / "ready");
  EXPECT_TRUE(FailsWith(lifecycle.Readiness(), Code::kUnavailable, "starting"));

  ASSERT_TRUE(Succeeds(lifecycle.AnnounceReady({"w-1", {"a", 1}, {"a", 2}, HostPort{"::1", 3}})));
  EXPECT_TRUE(Succeeds(lifecycle.Readiness()));
  std::string json;
  std::ifstream(dir.path() / "ready") >> json;
  EXPECT_EQ(json,
            R"({"data":"[::1]:3","http":"a:2","id":"w-1","pid":)" + std::to_string(::getpid()) + R"(,"rpc":"a:1"})");

  lifecycle.RequestStop();
  ASSERT_TRUE(Succeeds(lifecycle.AnnounceReady({})));
  EXPECT_TRUE(FailsWith(lifecycle.Readiness(), Code::kUnavailable, "stopping"));
  EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
}

TEST(LifecycleTest, StopCutsAPauseShortAndKeepsTheFirstFailure) {
  Lifecycle lifecycle;
  EXPECT_FALSE(lifecycle.WaitForStop(0s));
  const std::jthread component([&lifecycle] { lifecycle.RequestStop({Code::kIo, "first"}); });
  EXPECT_TRUE(lifecycle.WaitForStop(24h));
  lifecycle.RequestStop({Code::kIo, "second"});
  EXPECT_EQ(lifecycle.outcome().message(), "first");
}

TEST(DaemonDeathTest, SignalDuringStartUpIsACleanStop) {
  for (const int number : {SIGTERM, SIGINT}) {
    const auto serve = [number](Lifecycle& lifecycle) {
      ::kill(::getpid(), SIGPIPE);
      ::kill(::getpid(), number);
      lifecycle.WaitForStop();
      return Status(Code::kCancelled, "still waiting for a master");
    };
    EXPECT_EXIT(Main({}, serve), ExitedWithCode(0), "stopping on SIG");
  }
}

TEST(DaemonDeathTest, FailureOfAComponentBecomesTheExitStatus) {
  const auto serve = [](Lifecycle& lifecycle) {
    lifecycle.RequestStop({Code::kIo, "the store broke"});
    lifecycle.WaitForStop();
    return Status();
  };
  EXPECT_EXIT(Main({}, serve), ExitedWithCode(1), "croupier-master: the store broke");
}

TEST(DaemonDeathTest, WrongUsageExitsWithTwo) {
  EXPECT_EXIT(Main({"--colour"}, MustNotServe), ExitedWithCode(2), "--colour; see --help");
  EXPECT_EXIT(Main({"--set", "worker.dirs=/a"}, MustNotServe), ExitedWithCode(2), "is for croupier-worker");
  EXPECT_EXIT(Main({"--set", "master.advertise=::"}, MustNotServe), ExitedWithCode(2), "wildcard");
}

TEST(DaemonDeathTest, StaleReadyFileGoesAtStartButNotAtACheck) {
  const test::TempDir dir;
  const std::string ready = dir.path() / "ready";
  std::ofstream(ready) << "{}";
  EXPECT_EXIT(Main({"--ready-file", ready, "--check-config"}, MustNotServe), ExitedWithCode(0), "");
  EXPECT_EXIT(Main({"--ready-file", ready, "--config", ready}, MustNotServe), ExitedWithCode(2), "something else");
  EXPECT_EXIT(Main({"--ready-file", ready + "s/a"}, MustNotServe), ExitedWithCode(2), "writable directory");
  EXPECT_TRUE(std::filesystem::exists(ready));
  EXPECT_EXIT(Main({"--ready-file", ready}, [](Lifecycle&) { return Status(); }), ExitedWithCode(0), "");
  EXPECT_FALSE(std::filesystem::exists(ready));
}

TEST(DaemonDeathTest, LogKeepsToItsLevelAndToOneLinePerEvent) {
  const auto serve = [](Lifecycle&) {
    LogInfo("hidden");
    LogWarning("id {}", "a\n{}");
    return Status();
  };
  EXPECT_EXIT(Main({"--set", "log.level=warning"}, serve), ExitedWithCode(0), "^[^ ]*Z warning id a.x0a[{][}]\n$");
}

}  // namespace
}  // namespace croupier
