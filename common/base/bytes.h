// Sizes, views of raw bytes, and the little-endian integers of every Croupier format.
#pragma once

#include <bit>
#include <compare>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace croupier {

inline constexpr std::uint64_t kKiB = 1024;
inline constexpr std::uint64_t kMiB = 1024 * kKiB;
inline constexpr std::uint64_t kGiB = 1024 * kMiB;

// A size as a setting, a flag or a report states it.
struct Bytes {
  std::uint64_t count = 0;
  auto operator<=>(const Bytes&) const = default;
};

using ByteView = std::string_view;
using MutableByteView = std::span<char>;

static_assert(std::endian::native == std::endian::little, "the formats are read and written in place");

template <typename T>
  requires std::is_trivially_copyable_v<T>
T Load(const char* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
  requires std::is_trivially_copyable_v<T>
void Store(char* to, const T& value) {
  std::memcpy(to, &value, sizeof value);
}

template <typename T>
  requires std::is_trivially_copyable_v<T>
void Append(std::string& to, const T& value) {
  to.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// For keys of an ordered store, which must sort as their numbers do.
template <std::unsigned_integral T>
void AppendBigEndian(std::string& to, T value) {
  for (int shift = 8 * (sizeof value - 1); shift >= 0; shift -= 8) to.push_back(static_cast<char>(value >> shift));
}

template <std::unsigned_integral T>
T LoadBigEndian(const char* from) {
  T value = 0;
  for (std::size_t i = 0; i < sizeof value; ++i) value = (value << 8) | static_cast<unsigned char>(from[i]);
  return value;
}

}  // namespace croupier
