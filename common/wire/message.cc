#include "common/wire/message.h"

#include <fmt/core.h>
#include <google/protobuf/message_lite.h>

#include "common/base/limits.h"
#include "common/wire/crc32c.h"

namespace croupier::wire {
namespace {

constexpr ByteView kMagic = "CRP";

std::uint32_t HeadCrc(ByteView head, std::uint32_t bulk_size) {
  return Crc32c(head, Crc32c({reinterpret_cast<const char*>(&bulk_size), sizeof bulk_size}));
}

}  // namespace

std::string EncodeHead(const google::protobuf::MessageLite& head, std::size_t bulk_size) {
  std::string bytes(kPrefixSize, '\0');
  head.AppendToString(&bytes);
  const ByteView body = ByteView(bytes).substr(kPrefixSize);
  kMagic.copy(bytes.data(), kMagic.size());
  Store(bytes.data() + 3, kWireVersion);
  Store(bytes.data() + 4, static_cast<std::uint32_t>(body.size()));
  Store(bytes.data() + 8, static_cast<std::uint32_t>(bulk_size));
  Store(bytes.data() + 12, HeadCrc(body, bulk_size));
  return bytes;
}

Result<Prefix> DecodePrefix(const char* bytes) {
  if (ByteView(bytes, kMagic.size()) != kMagic) {
    return Status(Code::kCorrupt, "the peer does not speak Croupier's data protocol");
  }
  if (const auto version = Load<std::uint8_t>(bytes + 3); version != kWireVersion) {
    return Status(Code::kInvalid,
                  fmt::format("the peer speaks wire version {}, and this build speaks {}", version, kWireVersion));
  }
  const Prefix prefix{Load<std::uint32_t>(bytes + 4), Load<std::uint32_t>(bytes + 8), Load<std::uint32_t>(bytes + 12)};
  if (prefix.head_size > kMaxHeadSize) {
    return Status(Code::kInvalid, fmt::format("a head of {} bytes is over the limit of 4 KiB", prefix.head_size));
  }
  if (prefix.bulk_size > kMaxFrameSize) {
    return Status(Code::kInvalid, fmt::format("a frame of {} bytes is over the limit of 4 MiB", prefix.bulk_size));
  }
  return prefix;
}

Status DecodeHead(const Prefix& prefix, const char* bytes, google::protobuf::MessageLite& head) {
  if (HeadCrc({bytes, prefix.head_size}, prefix.bulk_size) != prefix.crc) {
    return {Code::kCorrupt, "a message fails its checksum"};
  }
  if (!head.ParseFromArray(bytes, static_cast<int>(prefix.head_size)))
    return {Code::kInvalid, "a message is malformed"};
  return {};
}

}  // namespace croupier::wire
