// Requests to the agent's server, which runs in this process on a free port of the loopback.
#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "agent/http_server.h"
#include "fuzz/target.h"

namespace fuzz {
namespace {

using namespace addrtop;

u16 start_server() {
  static agent::HttpServer server({"127.0.0.1", 0});
  server.start([](std::string_view path) { return agent::Response{"200 OK", std::string(path)}; });
  return agent::parse_endpoint(server.address()).value().port;
}

std::string ask_server(const std::string& request) {
  static const u16 port = start_server();
  const rings::UniqueFd client(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // A reset at the end, or the closed connections would soon hold every port.
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(client.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  require(::connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
          "the server still listens");
  ::send(client.get(), request.data(), request.size(), MSG_NOSIGNAL);
  std::string answer;
  std::array<char, 4096> block{};
  for (ssize_t size = 0;
       (size = TEMP_FAILURE_RETRY(::recv(client.get(), block.data(), block.size(), 0))) > 0;) {
    answer.append(block.data(), static_cast<std::size_t>(size));
  }
  return answer;
}

void run_http(std::string_view input) {
  const std::string answer = ask_server(std::string(input) + "\r\n\r\n");
  const std::size_t end = answer.find("\r\n\r\n");
  require(answer.starts_with("HTTP/1.1 ") && end != std::string::npos, "a request is answered");
  const std::string_view header = std::string_view(answer).substr(0, end);
  const std::size_t body_size = answer.size() - end - 4;
  require(input.starts_with("HEAD ")
              ? body_size == 0
              : header.find(fmt::format("Content-Length: {}\r", body_size)) != std::string::npos,
          "the body is as long as the header says");
}

Seeds http_seeds() {
  return {"GET /metrics?a=b HTTP/1.1\r\nHost: localhost", "HEAD / HTTP/1.0\n\n",
          "POST /healthz HTTP/1.1\r\n\r\nbody", "GET /" + std::string(17'000, 'a') + " HTTP/1.1"};
}

}  // namespace

Target http_target() { return {run_http, http_seeds, 20'000, 1000}; }

}  // namespace fuzz
