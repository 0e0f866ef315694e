// Peers that send garbage, or stall, lose their own connections and nothing else.

#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "common/base/limits.h"
#include "common/proto/data.pb.h"
#include "common/wire/message.h"
#include "tests/cluster/fixture.h"

namespace croupier::test {
namespace {

class Ports : public ClusterTest {
 protected:
  static UniqueFd Dial(int port) {
    UniqueFd peer(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    CROUPIER_CHECK(::connect(peer.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    return peer;
  }

  // As much as the socket takes at once.
  static void Offer(const UniqueFd& peer, ByteView bytes) {
    ::send(peer.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  }

  static bool Closed(const UniqueFd& peer) {
    std::array<char, 4096> scrap;
    const ssize_t received = ::recv(peer.get(), scrap.data(), scrap.size(), MSG_DONTWAIT);
    return received == 0 || (received < 0 && errno != EAGAIN);
  }

  std::string StartOfPush(std::size_t size, const std::string& application = "stalling") {
    v1::Request hello;
    hello.mutable_hello()->set_worker(static_cast<std::uint64_t>(*ParseWorkerId(cluster().worker(0).id())));
    hello.mutable_hello()->set_purpose(v1::Hello::PUSH);
    hello.mutable_hello()->set_application(application);
    v1::Request push;
    push.mutable_push();
    return wire::EncodeHead(hello, 0) + wire::EncodeHead(push, size);
  }

  void ExpectAShuffleToWork() {
    const Shuffle shuffle = Connect().CreateShuffle(0, {.maps = 2, .partitions = 4});
    const Contents contents = MakeContents({0, 4}, {0, 2}, 300'000);
    RunMaps(shuffle, {0, 2}, contents);
    EXPECT_TRUE(ReadsAs(shuffle, contents));
    if (!kSanitized) {
      EXPECT_LE(cluster().worker(0).process().PeakResidentBytes(), 128 * kMiB);
    }
  }
};

TEST_F(Ports, GarbageOrAHugeLengthClosesOnlyThatConnection) {
  StartCluster({.settings = {"worker.memory=128MiB"}});
  std::string huge = StartOfPush(1);
  Store<std::uint32_t>(&huge[huge.rfind("CRP") + 8], kMaxFrameSize + 1);
  Daemon& worker = cluster().worker(0);
  for (const int port : {worker.port("data"), worker.port("rpc"), worker.port("http"), cluster().master().port("rpc"),
                         cluster().master().port("http")}) {
    for (const std::string& bytes : {Noise(100'000, 1), std::string(100'000, '\xFF'), huge + Noise(100'000, 2)}) {
      const UniqueFd peer = Dial(port);
      Offer(peer, bytes);
      EXPECT_TRUE(WaitUntil([&] { return Closed(peer); })) << "port " << port;
    }
  }
  ExpectAShuffleToWork();
}

TEST_F(Ports, SilentPeersCannotLockOthersOut) {
  StartCluster({.settings = {"worker.memory=128MiB"}});
  rlimit descriptors{};
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &descriptors), 0);
  descriptors.rlim_cur = descriptors.rlim_max;
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &descriptors), 0);
  std::vector<UniqueFd> peers(2100);  // More than it takes.
  for (UniqueFd& peer : peers) peer = Dial(cluster().worker(0).port("data"));
  ASSERT_TRUE(WaitUntil([&] { return Closed(peers.front()); }));
  EXPECT_FALSE(Closed(peers.back()));
  ExpectAShuffleToWork();
}

TEST_F(Ports, FiveHundredStalledPushesHoldNeitherMemoryNorOthers) {
  StartCluster({.settings = {"worker.memory=128MiB"}});
  const std::string most_of_a_frame = StartOfPush(kMiB) + std::string(200 * kKiB, 'x');
  std::vector<UniqueFd> peers;
  for (int i = 0; i < 500; ++i) Offer(peers.emplace_back(Dial(cluster().worker(0).port("data"))), most_of_a_frame);
  ASSERT_TRUE(WaitUntil([&] { return StatusOf(0).report().buffered_bytes() > 30 * kMiB; }));
  ExpectAShuffleToWork();
  EXPECT_TRUE(WaitUntil([&] { return Closed(peers.front()); }));
}

}  // namespace
}  // namespace croupier::test
