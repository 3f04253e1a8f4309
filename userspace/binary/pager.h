#pragma once

#include <csignal>
#include <list>
#include <memory>

#include "formats/bytes.h"

namespace addrtop {

// Shows files as memory, of which only `capacity` bytes are resident. It reads a piece when that is
// first touched, in a handler of SIGSEGV, and drops all pieces when it is full. A plain mapping has
// no such bound, since the kernel maps up to 2 MiB around each touched byte, and it kills its
// reader if the file is truncated.
//
// A process has one at most, and one thread at a time may touch its views.
class Pager {
 public:
  static constexpr std::size_t capacity = std::size_t{6} << 20;

  // What a file no longer has reads as zeroes. The bytes must not be given to a system call.
  using View = std::shared_ptr<const Bytes>;

  Pager() = default;
  Pager(const Pager&) = delete;
  Pager& operator=(const Pager&) = delete;
  ~Pager();

  // Null without room in the address space. The descriptor and the pager must outlive the view.
  View view_of(int file, u64 size);
  [[nodiscard]] std::size_t resident_bytes() const { return resident_; }
  void drop_pieces();

 private:
  struct Region {
    std::byte* start;
    std::size_t length;  // with a piece of zeroes after the file, which ends any text in it
    int file;
    Bytes bytes;
  };

  static void on_fault(int signal, siginfo_t* fault, void* context);
  bool read_piece_at(std::uintptr_t address);

  std::list<Region> regions_;
  std::size_t piece_size_ = 0;  // set when the handler is installed
  std::size_t resident_ = 0;
  struct sigaction earlier_action_ {};
};

}  // namespace addrtop
