#include "common/daemon/http_server.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <deque>
#include <sstream>
#include <thread>

namespace croupier {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::system::error_code;
using Tcp = asio::ip::tcp;

constexpr std::size_t kMaxConnections = 64;
constexpr std::uint32_t kMaxHeaderSize = 16 * 1024;
constexpr std::chrono::seconds kConnectionLifetime(10);
constexpr std::chrono::milliseconds kAcceptPause(100);

struct Page {
  http::status status = http::status::ok;
  std::string body;
  const char* type = "text/plain; charset=utf-8";
};

Page Route(const HttpRoutes& routes, std::string_view path) {
  if (path == "/") return {.body = routes.summary ? routes.summary() : "Croupier " CROUPIER_VERSION "\n"};
  if (path == "/healthz") return {.body = "ok\n"};
  if (path == "/readyz") {
    const Status readiness = routes.readiness ? routes.readiness() : Status();
    return readiness.ok() ? Page{.body = "ok\n"} : Page{http::status::service_unavailable, readiness.message() + "\n"};
  }
  if (path == "/metrics") {
    prometheus::Registry registry;
    prometheus::BuildGauge()
        .Name("croupier_build_info")
        .Help("Always 1; the label is the version.")
        .Register(registry)
        .Add({{"version", CROUPIER_VERSION}})
        .Set(1);
    if (routes.metrics) routes.metrics(registry);
    return {.body = prometheus::TextSerializer().Serialize(registry.Collect()),
            .type = "text/plain; version=0.0.4; charset=utf-8"};
  }
  return {http::status::not_found, "no such page; there are /, /metrics, /healthz and /readyz\n"};
}

Page Answer(const HttpRoutes& routes, const http::request<http::empty_body>& request) {
  if (request.method() != http::verb::get && request.method() != http::verb::head) {
    return {http::status::method_not_allowed, "only GET and HEAD are served\n"};
  }
  const std::string_view target(request.target().data(), request.target().size());
  try {
    return Route(routes, target.substr(0, target.find('?')));
  } catch (const std::exception& error) {  // prometheus-cpp throws at a bad name.
    return {http::status::internal_server_error, std::string(error.what()) + "\n"};
  }
}

std::string Serialize(Page page, bool with_body) {
  http::response<http::string_body> response(page.status, 11, std::move(page.body));
  response.set(http::field::content_type, page.type);
  response.set(http::field::allow, "GET, HEAD");
  response.set("X-Content-Type-Options", "nosniff");
  response.keep_alive(false);
  response.prepare_payload();
  std::ostringstream text;
  text << response.base();
  if (with_body) text << response.body();
  return std::move(text).str();
}

// Serves one request. Owned by its pending read or write.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Tcp::socket socket, const HttpRoutes& routes)
      : routes_(routes), socket_(std::move(socket)), timer_(socket_.get_executor(), kConnectionLifetime) {}

  void Start() {
    timer_.async_wait([weak = weak_from_this()](const error_code&) {
      if (const auto self = weak.lock()) self->Close();
    });
    parser_.header_limit(kMaxHeaderSize);
    http::async_read_header(socket_, input_, parser_,
                            [self = shared_from_this()](const error_code& error, std::size_t) { self->Reply(error); });
  }

  void Close() {
    error_code ignored;
    socket_.close(ignored);
  }

 private:
  void Reply(const error_code& read_error) {
    if (read_error == http::error::end_of_stream || !socket_.is_open()) return;
    output_ = read_error ? Serialize({http::status::bad_request, read_error.message() + "\n"}, true)
                         : Serialize(Answer(routes_, parser_.get()), parser_.get().method() != http::verb::head);
    asio::async_write(socket_, asio::buffer(output_), [self = shared_from_this()](error_code error, std::size_t) {
      if (!error) self->socket_.shutdown(Tcp::socket::shutdown_send, error);
      if (!error) self->Drain();
    });
  }

  // Closing with input unread would reset the connection, and could take the answer with it.
  void Drain() {
    socket_.async_read_some(asio::buffer(scrap_), [self = shared_from_this()](const error_code& error, std::size_t) {
      if (!error) self->Drain();
    });
  }

  const HttpRoutes& routes_;
  Tcp::socket socket_;
  asio::steady_timer timer_;
  boost::beast::flat_buffer input_;
  http::request_parser<http::empty_body> parser_;
  std::string output_;
  std::array<char, 4096> scrap_{};
};

class BeastServer final : public HttpServer {
 public:
  BeastServer(Listener listener, HttpRoutes routes) : routes_(std::move(routes)) {
    acceptor_.assign(listener.ipv6 ? Tcp::v6() : Tcp::v4(), listener.fd.get());
    listener.fd.release();
    Accept();
    thread_ = std::jthread([this] { context_.run(); });
  }

  ~BeastServer() override { context_.stop(); }

 private:
  void Accept() {
    acceptor_.async_accept([this](const error_code& error, Tcp::socket socket) {
      if (error) {  // Most likely out of descriptors, which trying again at once would not cure.
        pause_.expires_after(kAcceptPause);
        pause_.async_wait([this](const error_code&) { Accept(); });
        return;
      }
      Admit(std::move(socket));
      Accept();
    });
  }

  // The oldest connection makes room, so that idle ones cannot lock out a health check.
  void Admit(Tcp::socket socket) {
    std::erase_if(connections_, [](const auto& connection) { return connection.expired(); });
    if (connections_.size() == kMaxConnections) {
      connections_.front().lock()->Close();
      connections_.pop_front();
    }
    const auto connection = std::make_shared<Connection>(std::move(socket), routes_);
    connections_.push_back(connection);
    connection->Start();
  }

  const HttpRoutes routes_;
  asio::io_context context_{1};
  Tcp::acceptor acceptor_{context_};
  asio::steady_timer pause_{context_};
  std::deque<std::weak_ptr<Connection>> connections_;
  std::jthread thread_;
};

}  // namespace

void AddGauge(prometheus::Registry& registry, const std::string& name, const std::string& help, double value) {
  prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add({}).Set(value);
}

void AddCounter(prometheus::Registry& registry, const std::string& name, const std::string& help, double value) {
  prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add({}).Increment(value);
}

Result<std::unique_ptr<HttpServer>> HttpServer::Start(Listener listener, HttpRoutes routes) {
  try {
    return std::make_unique<BeastServer>(std::move(listener), std::move(routes));
  } catch (const std::exception& error) {
    return Status(Code::kIo, error.what()).WithContext("cannot start the HTTP server");
  }
}

}  // namespace croupier
