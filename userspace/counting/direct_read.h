#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace addrtop::counting {

// read(), but no point where the thread can be cancelled. Returns the size, or a negative errno.
[[gnu::always_inline]] inline long direct_read(int fd, void* buffer, std::size_t size) {
#ifdef __x86_64__
  // The kernel's defences against speculation make each return that follows it mispredicted, so
  // this saves a call.
  long result = SYS_read;
  asm volatile("syscall" : "+a"(result) : "D"(fd), "S"(buffer), "d"(size) : "rcx", "r11", "memory");
  return result;
#else
  const long result = ::syscall(SYS_read, fd, buffer, size);
  return result < 0 ? -errno : result;
#endif
}

}  // namespace addrtop::counting
