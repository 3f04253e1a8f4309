#include "agent/http_server.h"

#include <fmt/format.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <deque>

#include "model/clock.h"
#include "model/error.h"
#include "model/text.h"

namespace addrtop::agent {
namespace {

constexpr std::size_t most_clients = 32;
constexpr std::size_t longest_request = 16384;
constexpr u64 client_patience = 10 * ns_per_second;  // for the request and the answer together

std::string join_endpoint(std::string_view host, std::string_view port) {
  return host.find(':') == std::string_view::npos ? fmt::format("{}:{}", host, port)
                                                  : fmt::format("[{}]:{}", host, port);
}

std::string answer_to(std::string_view request, const HttpServer::Handler& handler) {
  const auto words = split_at(request.substr(0, request.find_first_of("\r\n")), " ");
  Response response{"400 Bad Request", "this is not an HTTP request\n"};
  if (request.size() > longest_request) {
    response = {"431 Request Header Fields Too Large", "the request is too long\n"};
  } else if (words.size() == 3 && words[2].starts_with("HTTP/1.")) {
    try {
      response = words[0] == "GET" || words[0] == "HEAD"
                     ? handler(words[1].substr(0, words[1].find('?')))
                     : Response{"405 Method Not Allowed", "use GET\n"};
    } catch (const std::exception& error) {
      response = {"500 Internal Server Error", error.what()};
    }
  }
  return fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\n"
      "Connection: close\r\n\r\n{}",
      response.status, response.type, response.body.size(),
      request.starts_with("HEAD ") ? std::string_view() : response.body);
}

class HttpClient {
 public:
  explicit HttpClient(rings::UniqueFd socket) : socket_(std::move(socket)) {}

  [[nodiscard]] pollfd interest() const {
    return {socket_.get(), static_cast<short>(state_ == State::writing ? POLLOUT : POLLIN), 0};
  }
  [[nodiscard]] bool is_done() const { return state_ == State::done || now() > deadline_; }
  [[nodiscard]] bool is_being_answered() const { return state_ == State::writing; }

  void advance(const HttpServer::Handler& handler) {
    if (state_ != State::writing) receive(handler);
    if (state_ == State::writing) send();
  }

 private:
  // To close with unread input would reset the connection, and could destroy the answer.
  enum class State { reading, writing, lingering, done };

  void receive(const HttpServer::Handler& handler) {
    std::array<char, 4096> block{};
    const ssize_t size = ::recv(socket_.get(), block.data(), block.size(), 0);
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) state_ = State::done;
    if (size <= 0 || state_ != State::reading) return;
    text_.append(block.data(), static_cast<std::size_t>(size));
    const auto holds = [this](const char* end) { return text_.find(end) != std::string::npos; };
    if (text_.size() <= longest_request && !holds("\n\r\n") && !holds("\n\n")) return;
    text_ = answer_to(text_, handler);
    state_ = State::writing;
  }

  void send() {
    const ssize_t size = ::send(socket_.get(), &text_[sent_], text_.size() - sent_, MSG_NOSIGNAL);
    if (size < 0 && errno != EAGAIN && errno != EINTR) state_ = State::done;
    if (size <= 0) return;
    sent_ += static_cast<std::size_t>(size);
    if (sent_ < text_.size()) return;
    ::shutdown(socket_.get(), SHUT_WR);
    std::string().swap(text_);
    state_ = State::lingering;
  }

  rings::UniqueFd socket_;
  u64 deadline_ = now() + client_patience;
  State state_ = State::reading;
  std::string text_;  // the request, then the answer
  std::size_t sent_ = 0;
};

void serve_clients(int listener, int stop, const HttpServer::Handler& handler) {
  std::deque<HttpClient> clients;
  for (;;) {
    std::vector<pollfd> watched{{stop, POLLIN, 0}, {listener, POLLIN, 0}};
    for (const HttpClient& client : clients) watched.push_back(client.interest());
    ::poll(watched.data(), watched.size(), clients.empty() ? -1 : 1000);
    if (watched[0].revents != 0) return;
    for (std::size_t index = 0; index < clients.size(); ++index) {
      if (watched[index + 2].revents != 0) clients[index].advance(handler);
    }
    std::erase_if(clients, [](const HttpClient& client) { return client.is_done(); });
    if (watched[1].revents == 0) continue;

    rings::UniqueFd socket(::accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      // Without a free descriptor the listener stays ready, and we must not spin.
      if (errno != EAGAIN && errno != ECONNABORTED) ::poll(watched.data(), 1, 100);
      continue;
    }
    if (clients.size() == most_clients) {
      const auto idle = std::ranges::find(clients, false, &HttpClient::is_being_answered);
      clients.erase(idle == clients.end() ? clients.begin() : idle);
    }
    clients.emplace_back(std::move(socket));
  }
}

}  // namespace

std::optional<Endpoint> parse_endpoint(std::string_view text) {
  text = trim(text);
  const std::size_t colon = text.rfind(':');
  const auto port = parse_integer(text.substr(colon + 1));
  if (!port || *port > 0xffff) return {};
  Endpoint endpoint{.port = static_cast<u16>(*port)};
  if (colon == std::string_view::npos) return endpoint;
  std::string_view host = text.substr(0, colon);
  const bool has_brackets = host.size() > 2 && host.starts_with('[') && host.ends_with(']');
  if (has_brackets) host = host.substr(1, host.size() - 2);
  if (host.find_first_of(has_brackets ? "[]/ " : "[]/ :") != std::string_view::npos) return {};
  endpoint.host = host;
  return endpoint;
}

HttpServer::HttpServer(const Endpoint& endpoint) {
  const std::string port = std::to_string(endpoint.port);
  std::string cause;
  // The first takes IPv4 too, but a host may lack IPv6.
  using Hosts = std::vector<std::string>;
  for (const std::string& host :
       endpoint.host.empty() ? Hosts{"::", "0.0.0.0"} : Hosts{endpoint.host}) {
    addrinfo wish{};
    wish.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    if (const int error = ::getaddrinfo(host.c_str(), port.c_str(), &wish, &found); error != 0)
      cause = ::gai_strerror(error);
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
    for (; found != nullptr; found = found->ai_next) {
      const int fd = ::socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
      listener_ = rings::UniqueFd(fd);
      const int on = 1;
      const int off = 0;
      if (fd >= 0) ::setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
      if (fd >= 0) ::setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
      if (fd >= 0 && ::bind(fd, found->ai_addr, found->ai_addrlen) == 0 &&
          ::listen(fd, SOMAXCONN) == 0)
        return;
      cause = errno_text(errno);
    }
  }
  throw failure(fmt::format("cannot listen on {}: {}", join_endpoint(endpoint.host, port), cause),
                "give --listen an address of this host and a free port; port 0 takes any");
}

std::string HttpServer::address() const {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getsockname(listener_.get(), address, &size);
  ::getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  return join_endpoint(host.data(), port.data());
}

void HttpServer::start(Handler handler) {
  thread_ = std::jthread([this, handler = std::move(handler)] {
    serve_clients(listener_.get(), stop_.fd(), handler);
  });
}

}  // namespace addrtop::agent
