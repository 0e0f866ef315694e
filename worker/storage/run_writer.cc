#include "worker/storage/run_writer.h"

#include <algorithm>
#include <climits>
#include <tuple>
#include <vector>

#include "common/wire/block.h"

namespace croupier::worker {
namespace {

constexpr std::size_t kDataStaging = 2 * kMiB;
constexpr std::size_t kIndexStaging = kRunWriterMemory - kDataStaging;
// Below this, copying bytes together costs less than an iovec of their own.
constexpr std::size_t kCopyBelow = 2 * kKiB;
// So that a slow disk shows progress, and is not taken for a hung one.
constexpr std::size_t kLongestWrite = 8 * kMiB;

// Writes a sequence of pieces in few calls. After a failure it does nothing, and Finish reports it.
class Appender {
 public:
  Appender(File& file, std::uint64_t offset, std::size_t staging, const AfterWrite& after_write)
      : file_(file),
        after_write_(after_write),
        offset_(offset),
        capacity_(staging),
        staging_(std::make_unique_for_overwrite<char[]>(staging)) {}

  // `piece` must live until Finish.
  void Add(ByteView piece) {
    if (piece.size() < kCopyBelow) return AddCopy(piece);
    if (parts_.size() == IOV_MAX || pending_ >= kLongestWrite) Write();
    parts_.push_back(piece);
    pending_ += piece.size();
  }

  void AddCopy(ByteView piece) {
    if (parts_.size() == IOV_MAX || staged_ + piece.size() > capacity_) Write();
    char* place = staging_.get() + staged_;
    std::memcpy(place, piece.data(), piece.size());
    staged_ += piece.size();
    pending_ += piece.size();
    if (!parts_.empty() && parts_.back().end() == place) {
      parts_.back() = {parts_.back().data(), parts_.back().size() + piece.size()};
    } else {
      parts_.emplace_back(place, piece.size());
    }
  }

  Status Finish() {
    Write();
    return status_;
  }

 private:
  void Write() {
    if (status_.ok()) status_ = file_.WriteAt(offset_, parts_);
    if (status_.ok() && pending_ > 0) status_ = after_write_(offset_, pending_);
    offset_ += std::exchange(pending_, 0);
    parts_.clear();
    staged_ = 0;
  }

  File& file_;
  const AfterWrite& after_write_;
  std::uint64_t offset_;
  const std::size_t capacity_;
  const std::unique_ptr<char[]> staging_;
  std::size_t staged_ = 0;
  std::size_t pending_ = 0;
  std::vector<ByteView> parts_;
  Status status_;
};

// Writes the index page by page, so that its memory does not grow with the partitions.
class IndexWriter {
 public:
  IndexWriter(File& file, SlotKey slot, std::uint64_t offset, const AfterWrite& after_write)
      : out_(file, offset, kIndexStaging, after_write), slot_(slot), offset_(offset) {}

  void AddBlock(Partition partition, MapIndex map, std::uint32_t size) {
    if (open_.size > 0 && (partition != open_.partition || open_.size + size > kMarkDistance)) CloseEntry();
    if (open_.size == 0) {
      open_.partition = partition;
      open_.first_map = map;
    }
    open_.last_map = map;
    open_.size += size;
  }

  void AddEntry(const IndexEntry& entry) {
    if (open_.size > 0) CloseEntry();
    open_ = entry;
  }

  // The number of entries.
  Result<std::uint32_t> Finish() {
    CloseEntry();
    if (!page_.empty()) WritePart(page_);
    WritePart(directory_);
    RETURN_IF_ERROR(out_.Finish());
    return entries_;
  }

 private:
  void CloseEntry() {
    if (page_.empty()) Append(directory_, open_.partition);
    Append(page_, open_);
    open_.offset += std::exchange(open_.size, 0);
    if (++entries_ % IndexLayout::kPageEntries == 0) WritePart(page_);
  }

  void WritePart(std::string& part) {
    Append(part, IndexCrc(slot_, offset_, part));
    out_.AddCopy(part);
    offset_ += part.size();
    part.clear();
  }

  Appender out_;
  const SlotKey slot_;
  std::uint64_t offset_;
  IndexEntry open_{};
  std::uint32_t entries_ = 0;
  std::string page_;
  std::string directory_;
};

// A merge reads more streams than the processor can foresee. The other frames' turns give the block time to arrive.
// g++ drops a call of this as one without effect, unless it is inlined first.
[[gnu::always_inline]] inline void Prefetch(ByteView block) {
  constexpr std::size_t kCacheLine = 64;
  if (block.size() >= kCopyBelow) return;
  for (std::size_t at = 0; at < block.size() + kCacheLine; at += kCacheLine) {
    __builtin_prefetch(&block[std::min(at, block.size() - 1)], 0, 2);
  }
}

// Restores a min-heap whose top has grown.
void SiftDown(std::vector<std::uint64_t>& heap) {
  const std::uint64_t moving = heap.front();
  std::size_t hole = 0;
  for (std::size_t child = 1; child < heap.size(); child = 2 * hole + 1) {
    child += static_cast<std::size_t>(child + 1 < heap.size() && heap[child + 1] < heap[child]);
    if (moving < heap[child]) break;
    heap[hole] = heap[child];
    hole = child;
  }
  heap[hole] = moving;
}

}  // namespace

Result<Run> WriteRun(File& file, Run run, const Frames& frames, const AfterWrite& after_write) {
  std::vector<const Frame*> ranked;
  for (const auto& frame : frames) ranked.push_back(frame.get());
  std::ranges::sort(ranked, {}, [](const Frame* frame) {
    return std::tuple(frame->stream.map, frame->stream.attempt, frame->number);
  });

  // A heap of each frame's next partition and its rank.
  const auto heap_key = [](Partition partition, std::uint32_t rank) { return std::uint64_t{partition} << 32 | rank; };
  std::vector<std::uint64_t> heap;
  std::vector<std::uint32_t> next_block(ranked.size(), 0);
  run.data_size = 0;
  for (std::uint32_t rank = 0; rank < ranked.size(); ++rank) {
    const wire::FrameView& view = ranked[rank]->view;
    heap.push_back(heap_key(view.partition(0), rank));
    run.data_size += view.Blocks(0, view.block_count()).size();
  }
  std::ranges::sort(heap);

  Appender data(file, run.offset, kDataStaging, after_write);
  IndexWriter index(file, ranked.front()->stream.slot, run.offset + run.data_size, after_write);
  while (!heap.empty()) {
    const auto partition = static_cast<Partition>(heap.front() >> 32);
    const auto rank = static_cast<std::uint32_t>(heap.front());
    const wire::FrameView& view = ranked[rank]->view;
    const std::uint32_t begin = next_block[rank];
    std::uint32_t end = begin;
    for (; end < view.block_count() && view.partition(end) == partition; ++end) {
      index.AddBlock(partition, ranked[rank]->stream.map, view.Blocks(end, end + 1).size());
    }
    data.Add(view.Blocks(begin, end));
    next_block[rank] = end;
    if (end < view.block_count()) {
      heap.front() = heap_key(view.partition(end), rank);
      Prefetch(view.Blocks(end, end + 1));
    } else {
      heap.front() = heap.back();
      heap.pop_back();
    }
    if (!heap.empty()) SiftDown(heap);
  }
  RETURN_IF_ERROR(data.Finish());
  ASSIGN_OR_RETURN(run.index_entries, index.Finish());
  return run;
}

Status WriteIndex(File& file, SlotKey slot, std::uint64_t offset, std::span<const IndexEntry> entries,
                  const AfterWrite& after_write) {
  IndexWriter index(file, slot, offset, after_write);
  for (const IndexEntry& entry : entries) index.AddEntry(entry);
  return index.Finish().status();
}

}  // namespace croupier::worker
