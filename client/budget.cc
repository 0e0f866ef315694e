#include "client/budget.h"

#include <sanitizer/asan_interface.h>

#include "common/wire/message.h"

namespace croupier::client {

Chunk& Chunk::operator=(Chunk&& other) noexcept {
  Release();
  account_ = std::move(other.account_);
  data_ = std::move(other.data_);
  capacity_ = other.capacity_;
  return *this;
}

void Chunk::Release() {
  if (!data_) return;
  account_->held_ -= capacity_;
  account_->budget_->Free(std::move(data_), capacity_);
}

Budget::Budget(Bytes capacity)
    : capacity_(capacity.count), unit_(capacity.count >= 64 * kMiB ? kMiB : wire::kMinFetchSize) {}

std::unique_ptr<char[]> Budget::Allocate(std::size_t size) {
  std::unique_ptr<char[]> data;
  {
    const std::lock_guard lock(mutex_);
    if (size == unit_ && !spare_.empty()) {
      data = std::move(spare_.back());
      spare_.pop_back();
      ASAN_UNPOISON_MEMORY_REGION(data.get(), size);
    }
    while (!spare_.empty() && used_ + size + spare_.size() * unit_ > capacity_) spare_.pop_back();
  }
  if (!data) data = std::make_unique_for_overwrite<char[]>(size);
  used_ += size;
  return data;
}

void Budget::Free(std::unique_ptr<char[]> data, std::size_t size) {
  used_ -= size;
  const std::lock_guard lock(mutex_);
  if (size != unit_ || used_ + (spare_.size() + 1) * unit_ > capacity_) return;
  ASAN_POISON_MEMORY_REGION(data.get(), size);
  spare_.push_back(std::move(data));
}

Chunk Account::Take(std::size_t size) {
  Chunk chunk;
  chunk.account_ = shared_from_this();
  chunk.capacity_ = size;
  chunk.data_ = budget_->Allocate(size);
  held_ += size;
  return chunk;
}

}  // namespace croupier::client
