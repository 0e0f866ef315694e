// What both ends of a gRPC connection must agree on.
#pragma once

namespace croupier {

inline constexpr int kMaxRpcMessageSize = 64 << 20;

// A client with a call in progress pings this often, and gives the connection up if a ping goes unanswered as long.
inline constexpr int kRpcKeepaliveMs = 10'000;

}  // namespace croupier
