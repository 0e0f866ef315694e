// Shows each operation of a file system, and of the files that it opens, to an interceptor first.
#pragma once

#include <cstdint>
#include <memory>

#include "common/fs/file_system.h"

namespace croupier {

enum class FileOperation : std::uint8_t {
  kOpen,
  kExamine,
  kRead,
  kWrite,
  kWriteBack,
  kAllocate,
  kSync,
  kRename,
  kRemove
};

// Called on the thread of the operation, so it must be thread-safe.
class FileInterceptor {
 public:
  virtual ~FileInterceptor() = default;

  // A failure takes the operation's place.
  virtual Status Before(FileOperation operation, const Path& path) = 0;
  // Follows each operation that ran.
  virtual void After(FileOperation /*operation*/) {}
};

// Both arguments must outlive the result and its files.
std::unique_ptr<FileSystem> Intercept(FileSystem& base, FileInterceptor& interceptor);

}  // namespace croupier
