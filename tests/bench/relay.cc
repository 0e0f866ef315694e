// The bare relay: the least that any shuffle service must do. A server copies a socket into one file, and sends it back
// with sendfile. Prints the server's CPU time and both directions' wall time as JSON.
//
// Usage: relay FILE BYTES

#include <fcntl.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include <chrono>
#include <ctime>
#include <thread>
#include <vector>

#include "common/base/bytes.h"
#include "common/net/listener.h"

namespace croupier {
namespace {

double Seconds(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

template <typename Step>
void Transfer(std::uint64_t size, const Step& step) {
  while (size > 0) {
    const ssize_t moved = step(std::min(size, kMiB));
    CROUPIER_CHECK(moved > 0);
    size -= moved;
  }
}

double Serve(int listener, int file, std::uint64_t size) {
  const UniqueFd peer(::accept(listener, nullptr, nullptr));
  std::vector<char> buffer(kMiB);
  Transfer(size, [&](std::size_t most) {
    const ssize_t received = ::recv(peer.get(), buffer.data(), most, MSG_WAITALL);
    return received > 0 && ::write(file, buffer.data(), received) == received ? received : -1;
  });
  off_t offset = 0;
  Transfer(size, [&](std::size_t most) { return ::sendfile(peer.get(), file, &offset, most); });
  return Seconds(CLOCK_THREAD_CPUTIME_ID);
}

void Run(const char* path, std::uint64_t size) {
  const Result<Listener> listener = Listen({"127.0.0.1", 0}, "the relay's port");
  const UniqueFd file(::open(path, O_RDWR | O_CREAT | O_EXCL, 0600));
  CROUPIER_CHECK(file && ::unlink(path) == 0);
  double cpu = 0;
  std::thread server([&] { cpu = Serve(listener->fd.get(), file.get(), size); });

  const UniqueFd peer(::socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in address{AF_INET, htons(listener->port), {htonl(INADDR_LOOPBACK)}};
  CROUPIER_CHECK(::connect(peer.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  std::vector<char> buffer(kMiB, 'x');
  const double start = Seconds(CLOCK_MONOTONIC);
  Transfer(size, [&](std::size_t most) { return ::send(peer.get(), buffer.data(), most, 0); });
  const double written = Seconds(CLOCK_MONOTONIC);
  Transfer(size, [&](std::size_t most) { return ::recv(peer.get(), buffer.data(), most, MSG_WAITALL); });
  const double read = Seconds(CLOCK_MONOTONIC);
  server.join();
  fmt::print("{{\"cpu_seconds\":{},\"write_seconds\":{},\"read_seconds\":{}}}\n", cpu, written - start, read - written);
}

}  // namespace
}  // namespace croupier

int main(int argc, char** argv) {
  CROUPIER_CHECK(argc == 3);
  croupier::Run(argv[1], std::stoull(argv[2]));
}
