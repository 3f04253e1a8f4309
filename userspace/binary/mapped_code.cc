#include "binary/mapped_code.h"

#include <sys/mman.h>

#include "binary/build_id.h"

namespace addrtop {

std::optional<ProcessEvent> as_change_of_code(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  if (event.kind == Kind::exec || event.kind == Kind::fork || event.kind == Kind::exit ||
      event.kind == Kind::unmapped)
    return event;
  if (event.kind != Kind::mapping || (event.protection & PROT_EXEC) == 0) return {};
  ProcessEvent mapping = event;
  // A file without a build id, as Go's linker makes them, goes by its stamp.
  mapping.build_id = id_of(event);
  return mapping;
}

std::optional<CodeFile> open_code_file(u32 pid, const Mapping& mapping, const NamePool& names,
                                       bool is_live) {
  WantedBinary wanted{std::string(names.text(mapping.name)),
                      std::string(mapping.build_id ? names.text(*mapping.build_id) : ""),
                      mapping.inode, mapping.stamp};
  std::optional<ElfFile> file;
  if (mapping.build_id) {
    file = find_binary(wanted, pid, mapping).file;
  } else if (is_live && mapping.start >> 32 != 0 && wanted.path == "[vdso]") {
    file = ElfFile::own_vdso();
  }
  if (!file) return {};
  return CodeFile{std::move(*file), std::move(wanted)};
}

}  // namespace addrtop
