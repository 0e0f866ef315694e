#include <fcntl.h>
#include <gtest/gtest.h>

#include "common/net/address.h"
#include "common/net/listener.h"
#include "tests/support/status_matchers.h"

namespace croupier {
namespace {

using test::FailsWith;
using test::Succeeds;

TEST(AddressTest, NamesAndBothFamiliesSurviveTheirText) {
  for (const char* text : {"10.0.0.8:9097", "shuffle-1.rack-2.example:1", "[::1]:65535", "[fe80::1%eth0]:80"}) {
    ASSERT_TRUE(Succeeds(ParseHostPort(text)));
    EXPECT_EQ(ParseHostPort(text)->ToString(), text);
  }
  EXPECT_EQ(ParseHostPort("[::1]:9097")->host, "::1");
}

TEST(AddressTest, MistakesAreNamed) {
  EXPECT_TRUE(FailsWith(ParseHostPort("master"), Code::kInvalid, "no port"));
  EXPECT_TRUE(FailsWith(ParseHostPort("[::1]"), Code::kInvalid, "no port"));
  EXPECT_TRUE(FailsWith(ParseHostPort("::1:9097"), Code::kInvalid, "brackets"));
  EXPECT_TRUE(FailsWith(ParseHostPort("http://master:9097"), Code::kInvalid, "URL"));
  for (const char* text : {"a:0", "a:65536", "a:-1", "a:", "a:80x"}) {
    EXPECT_TRUE(FailsWith(ParseHostPort(text), Code::kInvalid, "no valid port")) << text;
  }
  for (const char* text : {":80", "a b:80", "10.1:80", "10.0.0.256:80", "[name]:80"}) {
    EXPECT_TRUE(FailsWith(ParseHostPort(text), Code::kInvalid, "no valid host")) << text;
  }
}

TEST(AddressTest, ListsAllowSpacesButNotEmptiness) {
  EXPECT_EQ(ToString(*ParseHostPorts("a:1, [::1]:2 ,")), "a:1,[::1]:2");
  EXPECT_TRUE(FailsWith(ParseHostPorts(" , "), Code::kInvalid, "no address"));
}

TEST(AddressTest, AdvertisedHostIsNeverAWildcard) {
  for (const char* host : {"0.0.0.0", "::", "0:0:0:0:0:0:0:0", "::ffff:0.0.0.0"}) {
    EXPECT_TRUE(IsWildcard(host)) << host;
    EXPECT_FALSE(IsWildcard(DeriveAdvertisedHost(host))) << host;
    EXPECT_TRUE(Succeeds(ParseHost(DeriveAdvertisedHost(host))));
  }
  EXPECT_EQ(DeriveAdvertisedHost("::1"), "::1");
  EXPECT_EQ(DeriveAdvertisedHost("worker-3"), "worker-3");
}

TEST(ListenerTest, PortInUseNamesThePortAndTheSetting) {
  auto first = Listen({"127.0.0.1", 0}, "worker.data_port");
  ASSERT_TRUE(Succeeds(first));
  EXPECT_NE(::fcntl(first->fd.get(), F_GETFD) & FD_CLOEXEC, 0);

  const auto second = Listen({"127.0.0.1", first->port}, "worker.data_port");
  EXPECT_TRUE(FailsWith(second, Code::kConflict, "port " + std::to_string(first->port) + " is in use"));
  EXPECT_TRUE(FailsWith(second, Code::kConflict, "set worker.data_port to another"));
}

}  // namespace
}  // namespace croupier
