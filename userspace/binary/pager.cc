#include "binary/pager.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

namespace addrtop {
namespace {

std::atomic<Pager*> installed_pager;

void* map_zeroes(void* place, std::size_t length, int protection, int flags) {
  return ::mmap(place, length, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

}  // namespace

Pager::~Pager() {
  if (piece_size_ != 0) ::sigaction(SIGSEGV, &earlier_action_, nullptr);
}

Pager::View Pager::view_of(int file, u64 size) {
  if (piece_size_ == 0) {
    piece_size_ = std::max<std::size_t>(16 << 10, static_cast<std::size_t>(::getpagesize()));
    installed_pager = this;
    struct sigaction action {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO;
    ::sigaction(SIGSEGV, &action, &earlier_action_);
  }
  const std::size_t length = (size / piece_size_ + 2) * piece_size_;
  void* reserved = map_zeroes(nullptr, length, PROT_NONE, 0);
  if (reserved == MAP_FAILED) return nullptr;
  auto* start = static_cast<std::byte*>(reserved);
  const auto region = regions_.insert(regions_.end(), {start, length, file, {start, size}});
  return {&region->bytes, [this, region](const Bytes* /*bytes*/) {
            ::munmap(region->start, region->length);
            regions_.erase(region);
            drop_pieces();
          }};
}

void Pager::drop_pieces() {
  for (const Region& region : regions_)
    map_zeroes(region.start, region.length, PROT_NONE, MAP_FIXED);
  resident_ = 0;
}

bool Pager::read_piece_at(std::uintptr_t address) {
  for (const Region& region : regions_) {
    const std::size_t distance = address - reinterpret_cast<std::uintptr_t>(region.start);
    if (distance >= region.length) continue;
    if (resident_ >= capacity) drop_pieces();
    const std::size_t offset = distance / piece_size_ * piece_size_;
    std::byte* piece = region.start + offset;
    if (map_zeroes(piece, piece_size_, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_POPULATE) != piece)
      return false;
    resident_ += piece_size_;
    if (offset < region.bytes.size()) {
      [[maybe_unused]] const ssize_t size =
          ::pread(region.file, piece, std::min(piece_size_, region.bytes.size() - offset),
                  static_cast<off_t>(offset));
    }
    return true;
  }
  return false;
}

void Pager::on_fault(int signal, siginfo_t* fault, void* /*context*/) {
  const int earlier_error = errno;
  Pager& pager = *installed_pager;
  const bool was_sent = fault->si_code <= 0;
  if (was_sent || !pager.read_piece_at(reinterpret_cast<std::uintptr_t>(fault->si_addr))) {
    // A true crash happens again on return, and then takes its usual course.
    ::sigaction(signal, &pager.earlier_action_, nullptr);
    if (was_sent) static_cast<void>(::raise(signal));
  }
  errno = earlier_error;
}

}  // namespace addrtop
