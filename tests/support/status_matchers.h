// Assertions on Status and Result that show the failure's message.
#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "common/base/status.h"

namespace croupier::test {

inline const Status& StatusOf(const Status& status) { return status; }
template <typename T>
const Status& StatusOf(const Result<T>& result) {
  return result.status();
}

// EXPECT_TRUE(Succeeds(store.Put(key, value)));
template <typename Outcome>
::testing::AssertionResult Succeeds(const Outcome& outcome) {
  if (outcome.ok()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << StatusOf(outcome).message();
}

// EXPECT_TRUE(FailsWith(Parse("12"), Code::kInvalid, "needs a unit"));
template <typename Outcome>
::testing::AssertionResult FailsWith(const Outcome& outcome, Code code, std::string_view words = {}) {
  const Status& status = StatusOf(outcome);
  if (status.code() == code && status.message().find(words) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "code " << static_cast<int>(status.code()) << ": " << status.message();
}

}  // namespace croupier::test
