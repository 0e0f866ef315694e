// The lines that `croupier write` takes, and the partition of each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "common/base/bytes.h"
#include "common/base/ids.h"
#include "common/base/status.h"
#include "common/base/unique_fd.h"

namespace croupier::cli {

// A hash of the line's key, as docs/cli.md gives it. This can never change: maps that different versions wrote must
// agree.
//
// The key is what comes before the first tab or the line feed, less byte order marks at its start and carriage returns
// at its end, so that a key from a Windows file meets the same key from any other.
Partition PartitionOfLine(ByteView line, std::uint32_t partitions);

class LineReader {
 public:
  // "-" is standard input.
  static Result<LineReader> Open(const std::string& path);

  // One or more whole lines, each with its line feed, valid until the next call. Empty at the end. A last line
  // without a line feed gets one.
  Result<ByteView> Next();

  const std::string& name() const { return name_; }  // For messages.
  Bytes size() const { return size_; }               // Zero if it is not known.
  bool interactive() const;

 private:
  LineReader(UniqueFd fd, std::string name, Bytes size);

  // Appends to the buffer. Returns the number of new bytes, which is zero at the end.
  Result<std::size_t> Fill();

  UniqueFd fd_;
  std::string name_;
  Bytes size_;
  std::string buffer_;
  std::size_t returned_ = 0;  // The part of `buffer_` that the last call returned.
  std::size_t filled_ = 0;
  bool ended_ = false;
};

}  // namespace croupier::cli
