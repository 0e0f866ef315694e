#include "tests/support/disk_faults.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace croupier::test {
namespace {

const volatile DiskFaultOrder* order = nullptr;

[[gnu::constructor]] void MapOrders() {
  const char* path = std::getenv(kDiskFaultVariable);  // NOLINT(concurrency-mt-unsafe): no threads yet.
  const int fd = path == nullptr ? -1 : ::open(path, O_RDONLY);
  if (fd < 0) return;
  order = static_cast<DiskFaultOrder*>(::mmap(nullptr, sizeof(DiskFaultOrder), PROT_READ, MAP_SHARED, fd, 0));
  ::close(fd);
}

DiskFault FaultOf(int fd) {
  for (; order != nullptr && order->fault != DiskFault::kNone; ::usleep(1000)) {
    char link[32];
    char path[sizeof order->prefix] = {};
    std::snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (::readlink(link, path, sizeof path - 1) < 0) break;
    for (std::size_t i = 0; order->prefix[i] != '\0'; ++i) {
      if (path[i] != order->prefix[i]) return DiskFault::kNone;
    }
    if (const DiskFault fault = order->fault; fault != DiskFault::kHung) return fault;
  }
  return DiskFault::kNone;
}

bool FailsWrites(DiskFault fault) {
  if (fault != DiskFault::kFull && fault != DiskFault::kFailing) return false;
  errno = fault == DiskFault::kFull ? ENOSPC : EIO;
  return true;
}

bool FailsReads(DiskFault fault, std::size_t size) {
  if (fault != DiskFault::kUnreadable || size <= 4096) return false;
  errno = EIO;
  return true;
}

std::size_t Part(DiskFault fault, std::size_t size) { return fault == DiskFault::kShort ? size - size / 3 : size; }

}  // namespace
}  // namespace croupier::test

using namespace croupier::test;

#define REAL(function) reinterpret_cast<decltype(&(function))>(::dlsym(RTLD_NEXT, #function))
#pragma GCC visibility push(default)

extern "C" ssize_t write(int fd, const void* data, size_t size) {
  const auto real = REAL(write);
  const DiskFault fault = FaultOf(fd);
  return FailsWrites(fault) ? -1 : real(fd, data, Part(fault, size));
}

extern "C" ssize_t pwritev(int fd, const iovec* parts, int count, off_t offset) {
  const auto real = REAL(pwritev);
  const DiskFault fault = FaultOf(fd);
  if (FailsWrites(fault)) return -1;
  if (fault != DiskFault::kShort || count > 1) return real(fd, parts, static_cast<int>(Part(fault, count)), offset);
  const iovec first{parts->iov_base, Part(fault, parts->iov_len)};
  return real(fd, &first, 1, offset);
}

extern "C" ssize_t pread(int fd, void* data, size_t size, off_t offset) {
  const auto real = REAL(pread);
  const DiskFault fault = FaultOf(fd);
  return FailsReads(fault, size) ? -1 : real(fd, data, Part(fault, size), offset);
}

extern "C" ssize_t sendfile(int socket, int fd, off_t* offset, size_t size) noexcept {
  const auto real = REAL(sendfile);
  const DiskFault fault = FaultOf(fd);
  return FailsReads(fault, size) ? -1 : real(socket, fd, offset, Part(fault, size));
}

extern "C" int fsync(int fd) {
  const auto real = REAL(fsync);
  const DiskFault fault = FaultOf(fd);
  return fault == DiskFault::kFailing && FailsWrites(fault) ? -1 : real(fd);
}
