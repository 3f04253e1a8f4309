#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "agent/settings.h"
#include "rings/unique_fd.h"

namespace addrtop::agent {

// Reads HOST:PORT, [IPV6]:PORT, :PORT for every address, or PORT for loopback.
std::optional<Endpoint> parse_endpoint(std::string_view text);

struct Response {
  unsigned status;
  std::string body;
  std::string type = "text/plain; charset=utf-8";
};

// Answers GET and HEAD with libmicrohttpd, on one thread of its own, which waits for no client.
class HttpServer {
 public:
  using Handler = std::function<Response(std::string_view path)>;

  // The constructor binds, but starts no thread, so privileges can be dropped before start().
  explicit HttpServer(const Endpoint& endpoint);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  // The address that it listens on, with the port that the kernel chose for port 0.
  [[nodiscard]] std::string address() const;
  void start(Handler handler);

 private:
  class Daemon;

  rings::UniqueFd listener_;
  std::unique_ptr<Daemon> daemon_;
  std::jthread thread_;
};

}  // namespace addrtop::agent
