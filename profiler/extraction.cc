#include "profiler/extraction.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "common/base/text.h"
#include "common/fs/file_system.h"
#include "profiler/embedded.h"

namespace croupier::profiler {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPattern = "profiler-XXXXXX";

UniqueFd Lock(const fs::path& dir, int how) {
  UniqueFd fd(::open(dir.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW));
  if (fd && TEMP_FAILURE_RETRY(::flock(fd.get(), how)) != 0) fd.reset();
  return fd;
}

bool IsExtraction(FileSystem& files, const fs::path& dir) {
  const std::string name = dir.filename();
  if (name.size() != kPattern.size() || !name.starts_with("profiler-")) return false;
  const auto names = files.List(dir);
  return names.ok() && std::ranges::all_of(*names, [](const std::string& one) { return one.starts_with("croupier-"); });
}

}  // namespace

Result<std::unique_ptr<Extraction>> Extraction::Create(const fs::path& local_dir) {
  RETURN_IF_ERROR(NewPosixFileSystem()->CreateDirectories(local_dir));
  // Otherwise the loader would only say that it failed to map a segment.
  if (struct statvfs mount{}; ::statvfs(local_dir.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0) {
    return Status(Code::kIo, Escaped(local_dir.native()) + " is mounted noexec, so the agent cannot be loaded from it");
  }
  // Another process's RemoveDead may take the directory before it is locked.
  std::unique_ptr<Extraction> extraction;
  for (int tries = 0; !extraction; ++tries) {
    std::string path = local_dir / kPattern;
    if (::mkdtemp(path.data()) == nullptr)
      return Status::FromErrno(errno, "cannot create a directory in " + Escaped(local_dir.native()));
    UniqueFd lock = Lock(path, LOCK_EX);
    if (lock && ::access(path.c_str(), F_OK) == 0) {
      extraction.reset(new Extraction(path, std::move(lock)));
    } else if (const int error = errno; ::rmdir(path.c_str()) == 0 || tries == 3) {
      return Status::FromErrno(error, "cannot lock " + Escaped(path));
    }
  }
  RETURN_IF_ERROR(WriteFile(extraction->agent(), AgentLibrary()));
  return extraction;
}

void Extraction::RemoveDead(const fs::path& local_dir) {
  const auto files = NewPosixFileSystem();
  const auto names = files->List(local_dir);
  for (const std::string& name : names.ok() ? *names : std::vector<std::string>()) {
    if (!IsExtraction(*files, local_dir / name)) continue;
    if (const UniqueFd lock = Lock(local_dir / name, LOCK_EX | LOCK_NB)) (void)files->RemoveAll(local_dir / name);
  }
}

Extraction::~Extraction() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

Status WriteFile(const fs::path& path, std::string_view content) {
  const auto files = NewPosixFileSystem();
  ASSIGN_OR_RETURN(const auto file, files->Open(path, OpenMode::kReplace));
  Status written = file->WriteAt(0, {&content, 1});
  if (!written.ok()) (void)files->RemoveAll(path);
  return written;
}

}  // namespace croupier::profiler
