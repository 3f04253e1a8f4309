#include "agent/http_server.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <microhttpd.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <deque>

#include "model/clock.h"
#include "model/error.h"
#include "model/text.h"
#include "system/late_library.h"

namespace addrtop::agent {
namespace {

constexpr std::size_t most_clients = 32;
constexpr u64 client_patience = 10 * ns_per_second;  // for the request and the answer together

}  // namespace

// libmicrohttpd is loaded on first use. Linked, its TLS libraries would add 3 ms and 3 MiB to every
// other subcommand.
struct Microhttpd {
  Microhttpd() {
    if (library.has_all()) return;
    throw failure("cannot serve HTTP: libmicrohttpd.so.12 is missing or too old",
                  "install libmicrohttpd 0.9.73 or later; Debian's package is libmicrohttpd12");
  }

  LateLibrary library{"libmicrohttpd.so.12"};
  ADDRTOP_LATE_FUNCTION(MHD_start_daemon);
  ADDRTOP_LATE_FUNCTION(MHD_run_wait);
  ADDRTOP_LATE_FUNCTION(MHD_stop_daemon);
  ADDRTOP_LATE_FUNCTION(MHD_get_connection_info);
  ADDRTOP_LATE_FUNCTION(MHD_create_response_from_buffer);
  ADDRTOP_LATE_FUNCTION(MHD_add_response_header);
  ADDRTOP_LATE_FUNCTION(MHD_queue_response);
  ADDRTOP_LATE_FUNCTION(MHD_destroy_response);
};

std::string join_endpoint(std::string_view host, std::string_view port) {
  return host.find(':') == std::string_view::npos ? fmt::format("{}:{}", host, port)
                                                  : fmt::format("[{}]:{}", host, port);
}

// libmicrohttpd's server, and the choice of the clients to drop. Left to itself, it would stop
// accepting at its limit, and keep a client that sends a byte now and then for ever.
class HttpServer::Daemon {
 public:
  // The daemon takes over `listener`. Given -1, libmicrohttpd would bind a port of its own.
  explicit Daemon(int listener)
      : daemon_(listener < 0 ? nullptr
                             : mhd_.MHD_start_daemon(MHD_USE_EPOLL, 0, nullptr, nullptr, on_request,
                                                     this, MHD_OPTION_LISTEN_SOCKET, listener,
                                                     MHD_OPTION_NOTIFY_CONNECTION, on_connection,
                                                     this, MHD_OPTION_END),
                mhd_.MHD_stop_daemon) {
    if (!daemon_)
      throw failure("cannot start the HTTP server", "raise the limits on descriptors and memory");
  }

  void serve(const std::stop_token& stop, Handler handler) {
    handler_ = std::move(handler);
    while (!stop.stop_requested()) {
      errno = 0;
      mhd_.MHD_run_wait(daemon_.get(), clients_.empty() ? -1 : 1000);
      // Without a free descriptor the listener stays ready, and we must not spin.
      if (errno == EMFILE || errno == ENFILE)
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
      while (!clients_.empty() && now() > clients_.front().deadline) drop(clients_.begin());
    }
  }

 private:
  struct Client {
    MHD_Connection* connection;
    u64 deadline = now() + client_patience;
    bool is_being_answered = false;
  };

  // libmicrohttpd closes the connection when it sees the hang-up.
  void drop(const std::deque<Client>::iterator& client) {
    const auto* info =
        mhd_.MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    ::shutdown(info->connect_fd, SHUT_RDWR);
    clients_.erase(client);
  }

  static void on_connection(void* daemon, MHD_Connection* connection, void** /*context*/,
                            MHD_ConnectionNotificationCode code) {
    Daemon& self = *static_cast<Daemon*>(daemon);
    auto& clients = self.clients_;
    std::erase_if(clients, [&](const Client& client) { return client.connection == connection; });
    if (code != MHD_CONNECTION_NOTIFY_STARTED) return;
    if (clients.size() == most_clients) {
      const auto idle = std::ranges::find(clients, false, &Client::is_being_answered);
      self.drop(idle == clients.end() ? clients.begin() : idle);
    }
    clients.push_back({connection});
  }

  static MHD_Result on_request(void* daemon, MHD_Connection* connection, const char* path,
                               const char* method, const char* /*version*/, const char* /*body*/,
                               std::size_t* /*body_size*/, void** /*context*/) {
    Daemon& self = *static_cast<Daemon*>(daemon);
    for (Client& client : self.clients_)
      client.is_being_answered |= client.connection == connection;
    return self.send(connection, self.answer(method, path));
  }

  [[nodiscard]] Response answer(std::string_view method, std::string_view path) const {
    if (method != "GET" && method != "HEAD") return {MHD_HTTP_METHOD_NOT_ALLOWED, "use GET\n"};
    try {
      return handler_(path);
    } catch (const std::exception& error) {
      return {MHD_HTTP_INTERNAL_SERVER_ERROR, error.what()};
    }
  }

  MHD_Result send(MHD_Connection* connection, Response response) const {
    const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> reply(
        mhd_.MHD_create_response_from_buffer(response.body.size(), response.body.data(),
                                             MHD_RESPMEM_MUST_COPY),
        mhd_.MHD_destroy_response);
    if (!reply) return MHD_NO;
    mhd_.MHD_add_response_header(reply.get(), "Content-Type", response.type.c_str());
    mhd_.MHD_add_response_header(reply.get(), "Allow", "GET, HEAD");
    mhd_.MHD_add_response_header(reply.get(), "Connection", "close");
    return mhd_.MHD_queue_response(connection, response.status, reply.get());
  }

  Microhttpd mhd_;
  Handler handler_;
  std::deque<Client> clients_;  // the oldest first
  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon_;
};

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
  // "::" takes IPv4 too, but a host may lack IPv6.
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
          ::listen(fd, SOMAXCONN) == 0) {
        daemon_ = std::make_unique<Daemon>(::fcntl(fd, F_DUPFD_CLOEXEC, 0));
        return;
      }
      cause = errno_text(errno);
    }
  }
  throw failure(fmt::format("cannot listen on {}: {}", join_endpoint(endpoint.host, port), cause),
                "give --listen an address of this host and a free port; port 0 takes any");
}

HttpServer::~HttpServer() {
  thread_.request_stop();
  ::shutdown(listener_.get(), SHUT_RDWR);  // wakes the thread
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
  thread_ = std::jthread([this, handler = std::move(handler)](const std::stop_token& stop) {
    daemon_->serve(stop, handler);
  });
}

}  // namespace addrtop::agent
