// What both ends of a gRPC connection must agree on.
#pragma once

namespace croupier {

inline constexpr int kMaxRpcMessageSize = 64 << 20;

// A client with a call in progress pings this often, and gives the connection up if a ping goes unanswered as long.
inline constexpr int kRpcKeepaliveMs = 10'000;

// Metadata of a call: the caller's token.
inline constexpr const char* kTokenHeader = "croupier-token";
// Metadata of a refusal: this master does not lead, and the value is the one that does, if it knows.
inline constexpr const char* kLeaderHeader = "croupier-leader";

}  // namespace croupier
