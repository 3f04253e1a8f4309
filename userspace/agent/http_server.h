#pragma once

#include <thread>

#include "agent/settings.h"
#include "rings/doorbell.h"

namespace addrtop::agent {

// HOST:PORT, [IPV6]:PORT, :PORT for every address, or PORT for loopback.
std::optional<Endpoint> parse_endpoint(std::string_view text);

struct Response {
  std::string status;  // as in "200 OK"
  std::string body;
  std::string type = "text/plain; charset=utf-8";
};

// Answers GET and HEAD on one thread of its own, which waits for no client. The server inside
// prometheus-cpp gives each client a thread of a small pool, so a few silent ones would block it.
class HttpServer {
 public:
  using Handler = std::function<Response(std::string_view path)>;

  // Binds, and starts no thread yet.
  explicit HttpServer(const Endpoint& endpoint);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer() { stop_.ring(); }

  // With the port that was chosen.
  [[nodiscard]] std::string address() const;
  void start(Handler handler);

 private:
  rings::UniqueFd listener_;
  rings::Doorbell stop_;
  std::jthread thread_;
};

}  // namespace addrtop::agent
