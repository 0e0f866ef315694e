#include "common/security/tls.h"

#include <gtest/gtest.h>
#include <openssl/err.h>

#include <cstdlib>

namespace croupier {
namespace {

// Exit handlers run last to first, so this one runs after any that OpenSSL adds at its first use.
void UseOpenSslDuringExit() {
  CROUPIER_CHECK(std::atexit([] { std::_Exit(::OPENSSL_init_crypto(0, nullptr) == 1 ? 0 : 1); }) == 0);
  CROUPIER_CHECK(Tls::Watch({}).ok());
  ::ERR_clear_error();
  std::exit(2);
}

TEST(Tls, OpenSslStaysUsableForThreadsThatOutliveMain) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, in which OpenSSL is still unused.
  EXPECT_EXIT(UseOpenSslDuringExit(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace croupier
