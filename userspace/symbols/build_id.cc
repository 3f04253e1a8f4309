#include "symbols/build_id.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <memory>

#include "rings/unique_fd.h"

namespace addrtop {
namespace {

// The target chooses these paths, so look before opening: a FIFO or a device could hang us.
rings::UniqueFd open_if_inode(const std::string& path, u64 inode) {
  const rings::UniqueFd handle(::open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status {};
  if (!handle || ::fstat(handle.get(), &status) != 0) return {};
  if (!S_ISREG(status.st_mode) || status.st_ino != inode) return {};
  const std::string same_file = fmt::format("/proc/self/fd/{}", handle.get());
  return rings::UniqueFd(::open(same_file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

std::string read_build_id(const ProcessEvent& mapping) {
  // Through the process's own root for a container; by the plain path if the process is gone.
  auto file =
      open_if_inode(fmt::format("/proc/{}/root{}", mapping.pid, mapping.name), mapping.inode);
  if (!file) file = open_if_inode(mapping.name, mapping.inode);
  if (!file) return {};
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file.get(), ELF_C_READ, nullptr),
                                                elf_end);
  const void* id = nullptr;
  const ssize_t size = elf ? dwelf_elf_gnu_build_id(elf.get(), &id) : 0;
  if (size <= 0) return {};
  return {static_cast<const char*>(id), static_cast<std::size_t>(size)};
}

}  // namespace

const std::string& BuildIds::of(const ProcessEvent& mapping) {
  const auto [entry, is_new] = known_.try_emplace({mapping.device, mapping.inode, mapping.name});
  if (is_new) entry->second = read_build_id(mapping);
  return entry->second;
}

}  // namespace addrtop
