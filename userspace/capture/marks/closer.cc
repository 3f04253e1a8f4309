#include "capture/marks/closer.h"

#include <thread>

namespace addrtop::marks {

void Closer::close(std::vector<rings::UniqueFd> files) {
  std::erase_if(files, [](const rings::UniqueFd& file) { return !file; });
  if (files.empty()) return;
  ++*running_;
  try {
    std::thread([running = running_, files = std::move(files)]() mutable {
      files.clear();
      --*running;
    }).detach();
  } catch (const std::system_error&) {
    --*running_;  // without a thread, they were closed here
  }
}

}  // namespace addrtop::marks
