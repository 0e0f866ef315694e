#include "common/fs/file_system.h"

#include <fmt/core.h>

#include "common/base/text.h"

namespace croupier {

Result<bool> FileSystem::Exists(const Path& path) {
  const auto file = Open(path, OpenMode::kRead);
  if (file.ok() || file.status().code() == Code::kNotFound) return file.ok();
  return file.status();
}

Status FileSystem::Sync(const Path& path) {
  ASSIGN_OR_RETURN(const auto file, Open(path, OpenMode::kRead));
  return file->Sync();
}

Result<std::string> FileSystem::ReadWhole(const Path& path, std::uint64_t limit) {
  ASSIGN_OR_RETURN(const auto file, Open(path, OpenMode::kRead));
  ASSIGN_OR_RETURN(const std::uint64_t size, file->Size());
  if (size > limit) {
    return Status(Code::kInvalid, fmt::format("{} has {} bytes; the limit is {}", Escaped(path.native()), size, limit));
  }
  std::string content(size, '\0');
  RETURN_IF_ERROR(file->ReadAt(0, content));
  return content;
}

Status FileSystem::WriteWhole(const Path& path, ByteView content) {
  const Path draft = Path(path).concat(".new");
  const auto write = [&]() -> Status {
    ASSIGN_OR_RETURN(const auto file, Open(draft, OpenMode::kReplace));
    RETURN_IF_ERROR(file->WriteAt(0, {&content, 1}));
    RETURN_IF_ERROR(file->Sync());
    return Rename(draft, path);
  };
  if (Status status = write(); !status.ok()) {
    (void)RemoveAll(draft);
    return status;
  }
  return Sync(path.has_parent_path() ? path.parent_path() : Path("."));
}

}  // namespace croupier
