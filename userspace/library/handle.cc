#include "library/handle.h"

namespace addrtop::library {
namespace {

std::mutex process_state;

// At load time, since a first call could itself race with a fork.
[[gnu::constructor]] void watch_for_forks() {
  ::pthread_atfork([] { process_state.lock(); }, [] { process_state.unlock(); },
                   [] {
                     ++fork_depth;
                     process_state.unlock();
                   });
}

}  // namespace

unsigned fork_depth = 0;

std::unique_lock<std::mutex> lock_process_state() { return std::unique_lock(process_state); }

}  // namespace addrtop::library
