// The agent's HTTP server, with clients that misbehave.
#include <arpa/inet.h>
#include <poll.h>

#include "rings/unique_fd.h"
#include "support/agent.h"

namespace test {
namespace {

using addrtop::rings::UniqueFd;

UniqueFd send_request(const RunningAgent& agent, const std::string& request) {
  const auto port = static_cast<std::uint16_t>(number(split(agent.address, ':')[1]));
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  UniqueFd client(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  REQUIRE(::connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) ==
          0);
  ::send(client.get(), request.data(), request.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  return client;
}

bool is_hung_up(const UniqueFd& client) {
  pollfd watched{client.get(), POLLRDHUP, 0};
  return ::poll(&watched, 1, 0) == 1;
}

TEST_CASE("stalled and malformed clients cost no samples, and block nobody", "[agent][threads]") {
  NEEDS_ROOT();
  Service service({"faults", "20000"});
  RunningAgent agent(service, every_fault + only_region);
  const std::vector<std::string> requests{"", "GET /metr", "\x16\x03\xff\n\n",
                                          std::string(40000, 'a'), "GET /metrics HTTP/1.1\r\n\r\n"};
  std::vector<UniqueFd> clients;
  for (std::size_t index = 0; index < 100; ++index)
    clients.push_back(send_request(agent, requests[index % requests.size()]));
  service.work();
  agent.wait_for_value("addrtop_samples_total", kept_label, 20000);
  CHECK(agent.value("addrtop_samples_total", kept_label) == 20000);
  CHECK(agent.value("addrtop_samples_total", "lost") == 0);
  CHECK(curl({"-f", agent.address + "/healthz"}).out == "ok\n");
  CHECK_THAT(curl({"-i", agent.address + "/other"}).out, contains("HTTP/1.1 404"));
  CHECK_THAT(curl({"-i", "-d", "a", agent.address + "/metrics"}).out, contains("HTTP/1.1 405"));
  CHECK_THAT(curl({"-I", agent.address + "/metrics?a=b"}).out, contains("version=0.0.4"));
  std::string answer(12, ' ');
  ::recv(send_request(agent, "GET / HTTP/1.1\r\nno colon\r\n\r\n").get(), answer.data(),
         answer.size(), MSG_WAITALL);
  CHECK(answer == "HTTP/1.1 400");
  const Finished second =
      run(addrtop_cli + Arguments{"agent", "-p", service.pid_text(), "--listen", agent.address});
  CHECK(second.status == 1);
  CHECK_THAT(second.err, contains("cannot listen on " + agent.address));
  agent.stop();
}

TEST_CASE("the 33rd client displaces the oldest, and a dripping one runs out of time", "[agent]") {
  NEEDS_ROOT();
  const Service service({"faults", "1"});
  RunningAgent agent(service, every_fault);
  std::vector<UniqueFd> clients(33);
  for (UniqueFd& client : clients) client = send_request(agent, "GET /");
  wait_until([&] { return is_hung_up(clients[0]); }, "the oldest client to be displaced");
  CHECK(std::ranges::count_if(clients, is_hung_up) == 1);
  wait_until(
      [&] {
        ::send(clients.back().get(), "a", 1, MSG_NOSIGNAL);
        ::usleep(200'000);
        return is_hung_up(clients.back());
      },
      "the dripping client to be dropped");
  agent.stop();
}

}  // namespace
}  // namespace test
