#include "client/cli/lines.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/wire/crc32c.h"

namespace croupier::cli {
namespace {

constexpr std::size_t kReadSize = 256 * kKiB;

}  // namespace

Partition PartitionOfLine(ByteView line, std::uint32_t partitions) {
  constexpr ByteView kByteOrderMark = "\xEF\xBB\xBF";
  ByteView key = line.substr(0, line.find('\t'));
  while (key.ends_with('\n') || key.ends_with('\r')) key.remove_suffix(1);
  while (key.starts_with(kByteOrderMark)) key.remove_prefix(kByteOrderMark.size());
  // A checksum is linear, so by itself it would leave some partitions empty for keys that are much alike.
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  return (wire::Crc32c(key) * kGoldenRatio >> 32) * partitions >> 32;
}

LineReader::LineReader(UniqueFd fd, std::string name, Bytes size)
    : fd_(std::move(fd)), name_(std::move(name)), size_(size), buffer_(kReadSize, '\0') {}

Result<LineReader> LineReader::Open(const std::string& path) {
  const bool standard = path == "-";
  const std::string name = standard ? "standard input" : Quoted(path);
  UniqueFd fd(standard ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                       : static_cast<int>(TEMP_FAILURE_RETRY(::open(path.c_str(), O_RDONLY | O_CLOEXEC))));
  struct stat info {};
  if (!fd || ::fstat(fd.get(), &info) != 0) return Status::FromErrno(errno, "cannot open " + name);
  if (S_ISDIR(info.st_mode)) return Status::FromErrno(EISDIR, "cannot read " + name);
  return LineReader(std::move(fd), name, {S_ISREG(info.st_mode) ? static_cast<std::uint64_t>(info.st_size) : 0});
}

bool LineReader::interactive() const { return ::isatty(fd_.get()) == 1; }

Result<ByteView> LineReader::Next() {
  filled_ -= returned_;
  std::memmove(buffer_.data(), buffer_.data() + returned_, filled_);
  returned_ = 0;
  while (returned_ == 0 && !ended_) {
    if (filled_ >= kMaxBatchSize) {
      return Status(Code::kInvalid, name_ + " has a line longer than the limit of 2 GiB; lines end with a line feed");
    }
    if (filled_ == buffer_.size()) buffer_.resize(std::min<std::size_t>(2 * filled_, kMaxBatchSize));
    ASSIGN_OR_RETURN(const std::size_t added, Fill());
    if (added == 0) {
      ended_ = true;
      if (filled_ > 0) buffer_[filled_++] = '\n';
      returned_ = filled_;
    } else if (const void* last = ::memrchr(buffer_.data() + filled_ - added, '\n', added)) {
      returned_ = static_cast<std::size_t>(static_cast<const char*>(last) + 1 - buffer_.data());
    }
  }
  return ByteView(buffer_.data(), returned_);
}

Result<std::size_t> LineReader::Fill() {
  while (true) {
    const ssize_t added = ::read(fd_.get(), buffer_.data() + filled_, std::min(buffer_.size() - filled_, kReadSize));
    if (added >= 0) {
      filled_ += static_cast<std::size_t>(added);
      return static_cast<std::size_t>(added);
    }
    if (errno == EAGAIN) {  // The parent left it non-blocking.
      pollfd readable{.fd = fd_.get(), .events = POLLIN};
      ::poll(&readable, 1, -1);
    } else if (errno != EINTR) {
      return Status::FromErrno(errno, "cannot read " + name_);
    }
  }
}

}  // namespace croupier::cli
