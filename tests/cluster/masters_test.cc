// Several masters on a real etcd.

#include <csignal>

#include "common/base/text.h"
#include "common/rpc/master_client.h"
#include "tests/cluster/fixture.h"

namespace croupier::test {
namespace {

using ::testing::HasSubstr;

class Masters : public ClusterTest {
 protected:
  // Commits one map before `fault`, one across it and one after it, and reads them all.
  void ShuffleAcross(const std::function<void()>& fault) {
    const Shuffle shuffle = Connect("app", 8 * kMiB).CreateShuffle(next_++, {.maps = 3, .partitions = 4});
    RunMaps(shuffle, {0, 1}, contents_);
    Writer writer = shuffle.OpenWriter({.map = 1});
    WriteTo(writer, 1, contents_);
    fault();
    EXPECT_TRUE(writer.Commit());
    RunMaps(shuffle, {2, 3}, contents_);
    EXPECT_TRUE(ReadsAs(Connect().OpenShuffle(next_ - 1), contents_));
  }

  const Contents contents_ = MakeContents({0, 4}, {0, 3}, kMiB);
  std::uint64_t next_ = 0;
};

TEST_F(Masters, KillingTheLeaderOrAnyMemberOfEtcdFailsNoTask) {
  StartCluster({.workers = 2, .etcd = true});
  Daemon& first = cluster().master();
  ShuffleAcross([&] { ASSERT_TRUE(Succeeds(first.Kill())); });
  ASSERT_TRUE(Succeeds(first.Start()));
  for (int member = 0; member < 3; ++member) {
    ShuffleAcross([&] { cluster().etcd()->Kill(member); });
    cluster().etcd()->Start(member);
  }
  EXPECT_TRUE(ReadsAs(Connect().OpenShuffle(0), contents_));
}

TEST_F(Masters, AFrozenLeaderThatWakesChangesNothingAndNamesItsSuccessor) {
  StartCluster({.etcd = true});
  Daemon& frozen = cluster().master();
  const auto only_that = *MasterClient::Create({frozen.address("rpc")});
  v1::OpenShuffleRequest open;
  open.set_application("app");
  v1::DeleteShuffleRequest deletion;
  ShuffleAcross([&] {
    *deletion.mutable_key() = only_that->OpenShuffle(open, {})->key();
    frozen.process().Signal(SIGSTOP);
  });
  EXPECT_TRUE(
      FailsWith(only_that->DeleteShuffle(deletion, {.timeout = std::chrono::milliseconds(100)}), Code::kTimeout));
  frozen.process().Signal(SIGCONT);

  const v1::ClusterStatus status = *only_that->GetStatus({}, {.timeout = kPatience});
  EXPECT_NE(status.leader(), frozen.address("rpc"));
  EXPECT_EQ(status.applications(0).shuffles(0).committed_maps(), 3);
  EXPECT_TRUE(ReadsAs(Connect().OpenShuffle(0), contents_));
}

TEST_F(Masters, PushesAndFetchesGoOnWithoutALeaderAndNothingExpires) {
  StartCluster({.settings = {"master.worker_timeout=1s"}, .etcd = true});
  const Shuffle shuffle = Connect("app", 8 * kMiB).CreateShuffle(0, {.maps = 2, .partitions = 2});
  const Contents contents = MakeContents({0, 2}, {0, 2}, 20 * kMiB);
  RunMaps(shuffle, {0, 1}, contents);
  const auto first_map_reads = [&] { return ReadsAs(shuffle, Subset(contents, {0, 2}, {0, 1}), {.maps = {0, 1}}); };
  ASSERT_TRUE(first_map_reads());

  for (const int member : {0, 1}) cluster().etcd()->Kill(member);
  ASSERT_TRUE(WaitUntil([&] { return Exits(cluster().Cli({"status", "--timeout", "1s"}), 1, "etcd at"); }));
  Writer writer = shuffle.OpenWriter({.map = 1});
  WriteTo(writer, 1, contents);
  EXPECT_TRUE(first_map_reads());

  cluster().etcd()->Start(0);
  EXPECT_TRUE(writer.Commit());
  EXPECT_TRUE(ReadsAs(shuffle, contents));
}

TEST_F(Masters, AStoreMovesIntoAnEtcdWithTlsAndALoginAndIsRetired) {
  ASSERT_TRUE(
      Exits(RunToEnd({{CROUPIER_SOURCE_DIR "/tests/support/certificates", scratch(), "IP:" + Etcd::host()}}), 0));
  const Etcd etcd(1, {"--bcrypt-cost=4"}, scratch());
  for (const char* command :
       {"user add root:r", "user add shuffle:pass:word", "role add own", "user grant-role shuffle own",
        "role grant-permission own --prefix readwrite /croupier/", "auth enable"}) {
    ASSERT_TRUE(Exits(etcd.Control(Split(command, ' ')), 0)) << command;
  }
  StartCluster();
  RunMaps(Connect().CreateShuffle(0, {.maps = 3, .partitions = 4}), {0, 3}, contents_);
  Daemon& master = cluster().master();
  const std::string dir = scratch();
  const std::vector<std::string> settings = {
      "master.etcd=" + etcd.endpoints(), "master.etcd_ca_file=" + dir + "/ca.pem",
      "master.etcd_cert_file=" + dir + "/cert.pem", "master.etcd_key_file=" + dir + "/key.pem",
      "master.etcd_login_file=" + dir + "/login"};
  Command plain{{BuiltProgram("croupier-master"), "--set=master.dir=" + master.data_dir().string(),
                 "--set=master.rpc_port=0", "--set=master.http_port=0"}};
  Command move = plain;
  move.arguments.emplace_back("--move-store");
  for (const std::string& setting : settings) move.arguments.push_back("--set=" + setting);

  WriteFile(scratch() / "login", "shuffle:wrong\n");
  EXPECT_TRUE(Exits(RunToEnd(move), 1, "in use by another master"));
  ASSERT_TRUE(Succeeds(master.Stop()));
  EXPECT_TRUE(Exits(RunToEnd(move), 1, "invalid user ID or password"));
  WriteFile(scratch() / "login", "shuffle:pass:word\r\n");
  Command early = move;
  std::erase(early.arguments, "--move-store");
  EXPECT_TRUE(Exits(RunToEnd(early), 1, "move that with --move-store"));
  for (int twice = 0; twice < 2; ++twice) EXPECT_TRUE(Exits(RunToEnd(move), 0, "is in etcd"));
  EXPECT_TRUE(Exits(RunToEnd(plain), 1, "moved into etcd"));

  for (const std::string& setting : settings) master.Set(setting);
  ASSERT_TRUE(Succeeds(master.Start()));
  EXPECT_TRUE(ReadsAs(Connect().OpenShuffle(0), contents_));
  next_ = 1;
  ShuffleAcross([&] {  // etcd forgets all sessions.
    ASSERT_TRUE(Exits(etcd.Control({"--user=root:r", "auth", "disable"}), 0) &&
                Exits(etcd.Control({"auth", "enable"}), 0));
  });
  EXPECT_THAT(master.log(), ::testing::Not(HasSubstr("pass:word")));
  ASSERT_TRUE(Succeeds(master.Stop()));
}

}  // namespace
}  // namespace croupier::test
