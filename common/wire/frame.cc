#include "common/wire/frame.h"

#include "common/base/limits.h"
#include "common/wire/block.h"

namespace croupier::wire {

void WriteDirectory(std::span<const DirectoryEntry> entries, char* to) {
  std::memcpy(to, entries.data(), entries.size_bytes());
  Store(to + entries.size_bytes(), static_cast<std::uint32_t>(entries.size()));
}

Result<FrameView> FrameView::Parse(ByteView frame) {
  if (frame.size() > kMaxFrameSize) return Status(Code::kInvalid, "the frame is over the limit of 4 MiB");
  const auto malformed = [] { return Status(Code::kInvalid, "the frame's directory does not describe its blocks"); };
  if (frame.size() < DirectorySize(0)) return malformed();
  FrameView view;
  view.count_ = Load<std::uint32_t>(frame.data() + frame.size() - DirectorySize(0));
  if (view.count_ == 0 || DirectorySize(view.count_) > frame.size()) return malformed();
  const std::size_t blocks_size = frame.size() - DirectorySize(view.count_);
  view.blocks_ = frame.data();
  view.directory_ = frame.data() + blocks_size;

  DirectoryEntry previous{0, 0};
  for (std::uint32_t block = 0; block < view.count_; ++block) {
    const DirectoryEntry entry = view.Entry(block);
    const bool ordered = entry.partition >= previous.partition && entry.partition < kMaxPartitions;
    const bool sized = entry.end >= previous.end + kBlockHeaderSize && entry.end <= previous.end + kMaxBlockSize;
    if (!ordered || !sized) return malformed();
    previous = entry;
  }
  if (previous.end != blocks_size) return malformed();
  return view;
}

std::uint32_t FrameView::LowerBound(Partition partition) const {
  std::uint32_t low = 0;
  std::uint32_t high = count_;
  while (low < high) {
    const std::uint32_t middle = low + (high - low) / 2;
    if (Entry(middle).partition < partition) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace croupier::wire
