// A daemon's HTTP port: /, /metrics, /healthz and /readyz.
//
// Runs on one thread of its own, with limits on connections, on a request's size and on its time. Destroying the
// server closes every connection; no callback runs after that.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/base/status.h"
#include "common/net/listener.h"

namespace prometheus {
class Registry;
}

namespace croupier {

// The callbacks run on the server's thread, one at a time, and must not wait for I/O. Each may be left empty.
struct HttpRoutes {
  // Plain text for /: what this daemon is, and how it is doing.
  std::function<std::string()> summary;

  // /readyz answers 200, or 503 with the failure's message.
  std::function<Status()> readiness;

  // Fills a fresh registry at each request for /metrics, so a series ends with the thing that it describes.
  std::function<void(prometheus::Registry&)> metrics;
};

// For HttpRoutes::metrics: adds one series without labels. A counter's name ends in _total.
void AddGauge(prometheus::Registry& registry, const std::string& name, const std::string& help, double value);
void AddCounter(prometheus::Registry& registry, const std::string& name, const std::string& help, double value);

class HttpServer {
 public:
  static Result<std::unique_ptr<HttpServer>> Start(Listener listener, HttpRoutes routes);
  virtual ~HttpServer() = default;
};

}  // namespace croupier
