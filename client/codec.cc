#include "client/codec.h"

#include <lz4.h>
#include <zstd.h>

#include <new>

namespace croupier::client {
namespace {

constexpr int kZstdLevel = 1;

}  // namespace

Codecs::Codecs() : compressor_(nullptr, ZSTD_freeCCtx), expander_(nullptr, ZSTD_freeDCtx) {}

Codecs::~Codecs() = default;

std::size_t Codecs::Compress(wire::Codec codec, ByteView content, char* to) {
  if (codec == wire::Codec::kNone || content.size() < 2) return 0;
  const int size = static_cast<int>(content.size());
  if (codec == wire::Codec::kLz4) return LZ4_compress_default(content.data(), to, size, size - 1);
  if (!compressor_) compressor_.reset(ZSTD_createCCtx());
  if (!compressor_) throw std::bad_alloc();
  const std::size_t made = ZSTD_compressCCtx(compressor_.get(), to, size - 1, content.data(), size, kZstdLevel);
  return ZSTD_isError(made) != 0 ? 0 : made;
}

Status Codecs::Expand(wire::Codec codec, ByteView payload, MutableByteView to) {
  std::size_t made = 0;
  if (codec == wire::Codec::kNone) {
    made = payload.copy(to.data(), to.size());
  } else if (codec == wire::Codec::kLz4) {
    made =
        LZ4_decompress_safe(payload.data(), to.data(), static_cast<int>(payload.size()), static_cast<int>(to.size()));
  } else {
    if (!expander_) expander_.reset(ZSTD_createDCtx());
    if (!expander_) throw std::bad_alloc();
    made = ZSTD_decompressDCtx(expander_.get(), to.data(), to.size(), payload.data(), payload.size());
  }
  return made == to.size() ? Status() : Status(Code::kCorrupt, "a block passes its checksum, but does not expand");
}

}  // namespace croupier::client
