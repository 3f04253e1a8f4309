// Files and descriptors that come from someone else.
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "binary/mapped_file.h"
#include "capture/marks/offers.h"
#include "support/catch.h"
#include "support/process.h"
#include "symbols/perf_map.h"

using namespace addrtop;
using rings::UniqueFd;

namespace {

// A loopback connection whose last close waits for an hour, or until `listener` is closed.
UniqueFd lingering_socket(const UniqueFd& listener) {
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  auto* general = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  UniqueFd client(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const linger hour{1, 3600};
  REQUIRE(::bind(listener.get(), general, size) == 0);
  REQUIRE(::listen(listener.get(), 1) == 0);
  REQUIRE(::getsockname(listener.get(), general, &size) == 0);
  REQUIRE(::connect(client.get(), general, size) == 0);
  REQUIRE(::setsockopt(client.get(), SOL_SOCKET, SO_LINGER, &hour, sizeof hour) == 0);
  const std::string unread(1 << 16, 'x');
  while (::send(client.get(), unread.data(), unread.size(), MSG_DONTWAIT) > 0) {
  }
  return client;
}

}  // namespace

TEST_CASE("only a regular file on a real file system is opened for a target", "[security]") {
  const test::ScratchFolder folder;
  test::write_file("plain", "");
  REQUIRE(::mkfifo("fifo", 0600) == 0);
  const UniqueFd root = open_root(static_cast<u32>(::getpid()));
  for (const std::string path :
       {"plain", "fifo", ".", "/dev/zero", "/proc/version", "/sys/devices/system/cpu/online"}) {
    CAPTURE(path);
    const std::string whole = std::filesystem::absolute(path);
    CHECK(static_cast<bool>(open_regular_file(whole)) == (path == "plain"));
    CHECK(static_cast<bool>(open_regular_file(root, whole)) == (path == "plain"));
  }
}

TEST_CASE("a perf map that is a link or a FIFO is not read", "[security]") {
  const test::Process target({"cat"});
  const auto place = PerfMapPlace::of_living(static_cast<u32>(target.pid()));
  REQUIRE(place);
  const std::string map = "/tmp/perf-" + target.pid_text() + ".map";
  const std::string other = map + ".other";
  for (const std::string make : {"cp $0 $1", "ln $0 $1", "ln -s $0 $1", "mkfifo $1"}) {
    CAPTURE(make);
    test::write_file(other, "1000 10 name\n");
    CHECK(test::run({"sh", "-c", make, other, map}).status == 0);
    CHECK(static_cast<bool>(place->open()) == make.starts_with("cp"));
    std::filesystem::remove(map);
    std::filesystem::remove(other);
  }
}

TEST_CASE("a descriptor that is slow to close holds up no sampler that is offered it",
          "[security][threads]") {
  const bool is_taken_in = GENERATE(true, false);
  const UniqueFd listener(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // A signal is what ends such a wait.
  static volatile std::sig_atomic_t was_held_up = 0;
  const auto usual = std::signal(SIGALRM, [](int /*number*/) { was_held_up = 1; });
  ::alarm(20);
  {
    marks::Offers offers;
    CHECK(marks::offer_log(lingering_socket(listener).get(), static_cast<u32>(::getpid())));
    if (is_taken_in) CHECK(!offers.take(1));
  }
  ::alarm(0);
  static_cast<void>(std::signal(SIGALRM, usual));
  CHECK(was_held_up == 0);
}
