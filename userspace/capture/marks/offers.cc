#include "capture/marks/offers.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "model/clock.h"
#include "system/procfs.h"

namespace addrtop::marks {
namespace {

rings::UniqueFd new_socket() {
  return rings::UniqueFd(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

// `call` is bind or connect. The name is abstract, so it goes away with the sampler.
template <typename Call>
bool with_address_of(u32 pid, const rings::UniqueFd& socket, Call call) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const char* end = fmt::format_to(address.sun_path + 1, "addrtop-marks-{}", pid);
  const auto size = static_cast<socklen_t>(end - reinterpret_cast<const char*>(&address));
  return socket && call(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0;
}

// One byte, and room for exactly one descriptor.
struct Envelope {
  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{nullptr, 0, &part, 1, control.data(), CMSG_LEN(sizeof(int)), 0};

  cmsghdr& header() { return *reinterpret_cast<cmsghdr*>(control.data()); }
};

}  // namespace

bool offer_log(int log, u32 pid) {
  const rings::UniqueFd socket = new_socket();
  ucred peer{};
  socklen_t size = sizeof peer;
  if (!with_address_of(pid, socket, ::connect) ||
      ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      static_cast<u32>(peer.pid) != pid) {
    return false;
  }
  // The log tells addresses, and a set-id program must keep those from its user.
  if (peer.uid != 0 && (peer.uid != ::geteuid() || ::prctl(PR_GET_DUMPABLE) != 1)) return false;
  Envelope envelope;
  envelope.header().cmsg_len = CMSG_LEN(sizeof log);
  envelope.header().cmsg_level = SOL_SOCKET;
  envelope.header().cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(&envelope.header()), &log, sizeof log);
  return ::sendmsg(socket.get(), &envelope.message, MSG_NOSIGNAL) == 1;
}

std::vector<u32> own_ancestors() {
  constexpr std::size_t most = 8;
  std::vector<u32> pids;
  for (auto pid = static_cast<u32>(::getppid()); pid != 0 && pids.size() < most;
       pid = task_status(pid).value_or(TaskStatus{}).parent_pid) {
    pids.push_back(pid);
  }
  return pids;
}

Offers::Offers() : socket_(new_socket()) {
  if (!with_address_of(static_cast<u32>(::getpid()), socket_, ::bind) ||
      ::listen(socket_.get(), SOMAXCONN) != 0) {
    socket_.reset();
  }
}

Offers::~Offers() {
  std::vector<rings::UniqueFd> unwanted;
  for (Offer& offer : offers_) unwanted.push_back(std::move(offer.connection));
  // The name must be free at once for the next sampler, so the socket is emptied and closed here.
  if (socket_) ::shutdown(socket_.get(), SHUT_RDWR);
  while (rings::UniqueFd connection = accept()) unwanted.push_back(std::move(connection));
  closer_.close(std::move(unwanted));
}

rings::UniqueFd Offers::accept() const {
  if (!socket_) return {};
  return rings::UniqueFd(::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

rings::UniqueFd Offers::take(u64 inode) {
  if (std::ranges::count(offers_, inode, &Offer::inode) == 0) refresh();
  const auto found = std::ranges::find(offers_, inode, &Offer::inode);
  if (found == offers_.end()) return {};
  rings::UniqueFd log = std::move(found->log);
  offers_.erase(found);
  return log;
}

void Offers::refresh() {
  constexpr std::size_t most_held = 256;
  const u64 time = now();
  const auto is_stale = [time](const Offer& offer) { return offer.time + ns_per_second < time; };
  std::vector<rings::UniqueFd> unwanted;
  for (Offer& offer : offers_) {
    if (is_stale(offer)) unwanted.push_back(std::move(offer.connection));
  }
  std::erase_if(offers_, is_stale);
  while (offers_.size() < most_held && !closer_.is_overloaded()) {
    rings::UniqueFd connection = accept();
    if (!connection) break;
    offers_.push_back({time, std::move(connection)});
  }
  for (Offer& offer : offers_) {
    // Only a look, or descriptors for which the envelope has no room would be closed right here.
    Envelope envelope;
    if (!offer.connection ||
        ::recvmsg(offer.connection.get(), &envelope.message, MSG_PEEK | MSG_CMSG_CLOEXEC) < 0) {
      continue;
    }
    unwanted.push_back(std::move(offer.connection));
    if (envelope.message.msg_controllen == 0 || envelope.header().cmsg_type != SCM_RIGHTS) continue;
    int log = -1;
    std::memcpy(&log, CMSG_DATA(&envelope.header()), sizeof log);
    // Only files in memory have seals, and any other could make fstat wait.
    struct stat status {};
    if (::fcntl(log, F_GET_SEALS) >= 0 && ::fstat(log, &status) == 0) {
      offer.log = rings::UniqueFd(log);
      offer.inode = status.st_ino;
    } else {
      unwanted.emplace_back(log);
    }
  }
  closer_.close(std::move(unwanted));
}

}  // namespace addrtop::marks
