#include "symbols/build_id.h"

#include <elfutils/libdwelf.h>

#include <memory>

#include "symbols/mapped_file.h"

namespace addrtop {
namespace {

std::string read_build_id(const ProcessEvent& mapping) {
  const auto file = open_mapped_file(mapping.pid, mapping.name, mapping.inode);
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
