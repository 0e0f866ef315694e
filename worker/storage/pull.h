// The bytes of one reply to a reader: parts of a buffer and ranges of segments, in order. Not thread-safe.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/fs/file_system.h"
#include "worker/storage/buffer_pool.h"

namespace croupier::worker {

class Pull {
 public:
  struct Piece {
    File* file;  // Null for a part of the buffer.
    std::uint64_t offset;
    std::size_t size;
  };

  // Takes up to `max_bytes`, and copies no more than `buffer` holds.
  Pull(Buffer buffer, std::size_t max_bytes) : buffer_(std::move(buffer)), max_bytes_(max_bytes) {}

  // Before it is filled: makes it take no ranges of segments.
  void CopyAll() {
    max_bytes_ = std::min(max_bytes_, buffer_.size());
    copy_all_ = true;
  }

  const std::vector<Piece>& pieces() const { return pieces_; }
  ByteView BytesOf(const Piece& piece) const { return {buffer_.data() + piece.offset, piece.size}; }
  std::size_t size() const { return size_; }
  bool holds_memory() const { return buffer_.size() > 0; }
  const std::string& cursor() const { return cursor_; }  // Where the next pull goes on. Empty at the end.
  const std::string& damage() const { return damage_; }  // Why stored bytes were left out, if any were.

  // The rest is for storage, which fills it.

  std::size_t room() const { return max_bytes_ - size_; }
  std::size_t room_to_copy() const { return std::min(room(), buffer_.size() - copied_); }
  void AddCopy(ByteView bytes);

  // A pull keeps only a few files open.
  bool can_keep_file() const { return files_.size() < kMaxFiles; }
  File* Keep(std::unique_ptr<File> file) { return files_.emplace_back(std::move(file)).get(); }
  // `size` must fit room().
  Status AddRange(File& file, std::uint64_t offset, std::size_t size);

  void NoteDamage(const Status& cause);
  void ForgetDamage() { damage_.clear(); }
  // A failure that may pass. The pull must then be refused, or its reader would take the bytes for lost.
  const Status& obstacle() const { return obstacle_; }
  // Gives back the unused part of the buffer.
  void Finish(std::string cursor);

  static constexpr std::size_t kMaxFiles = 4;

 private:
  void AddCopied(std::size_t size);

  Buffer buffer_;
  std::size_t max_bytes_;
  bool copy_all_ = false;
  std::size_t size_ = 0;
  std::size_t copied_ = 0;
  std::vector<Piece> pieces_;
  std::vector<std::unique_ptr<File>> files_;
  std::string cursor_;
  std::string damage_;
  Status obstacle_;
};

}  // namespace croupier::worker
