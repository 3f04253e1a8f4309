#include "capture/bpf/tailored_loading.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <cstring>
#include <set>

#include "capture/bpf/tailoring.h"
#include "rings/unique_fd.h"

namespace addrtop {
namespace {

// By now libbpf has filled and frozen the maps of read-only data.
ConstantMaps constant_maps_in(std::span<const bpf_insn> code) {
  std::set<int> maps;
  for (const bpf_insn& each : code) {
    if (each.code == (BPF_LD | BPF_IMM | BPF_DW) && each.src_reg == BPF_PSEUDO_MAP_VALUE)
      maps.insert(each.imm);
  }
  ConstantMaps constants;
  for (const int map : maps) {
    bpf_map_info info{};
    u32 size = sizeof info;
    if (bpf_obj_get_info_by_fd(map, &info, &size) != 0 || (info.map_flags & BPF_F_RDONLY_PROG) == 0)
      continue;
    std::vector<u8> bytes(info.value_size);
    if (const u32 only = 0; bpf_map_lookup_elem(map, &only, bytes.data()) == 0)
      constants.emplace(map, std::move(bytes));
  }
  return constants;
}

// Moves the records of functions or of source lines to the new places of their instructions, and
// returns how many are left. Of those that meet in one place, all but the last were of removed
// code.
u32 move_records(const void* records, u32 count, std::size_t size, const TailoredProgram& program) {
  // libbpf has a copy of them for each program, and offers no other way to change it.
  auto* const bytes = static_cast<std::byte*>(const_cast<void*>(records));
  u32 kept = 0;
  std::optional<u32> last_place;
  for (u32 index = 0; index < count; ++index) {
    u32 place = 0;
    std::memcpy(&place, bytes + index * size, sizeof place);
    place = program.places.at(place);
    if (place == program.code.size()) break;
    if (std::exchange(last_place, place) != place) ++kept;
    std::memmove(bytes + (kept - 1) * size, bytes + index * size, size);
    std::memcpy(bytes + (kept - 1) * size, &place, sizeof place);
  }
  return kept;
}

int tailor_program(bpf_program* program, bpf_prog_load_opts* load, long /*cookie*/) try {
  const std::span code(bpf_program__insns(program), bpf_program__insn_cnt(program));
  std::optional<TailoredProgram> tailored = tailor(code, constant_maps_in(code));
  if (!tailored) return 0;
  load->func_info_cnt =
      move_records(load->func_info, load->func_info_cnt, load->func_info_rec_size, *tailored);
  load->line_info_cnt =
      move_records(load->line_info, load->line_info_cnt, load->line_info_rec_size, *tailored);
  return bpf_program__set_insns(program, tailored->code.data(), tailored->code.size());
} catch (const std::bad_alloc&) {
  return -ENOMEM;
}

void handle_section(const char* name, bpf_prog_type type) {
  libbpf_prog_handler_opts handler{};
  handler.sz = sizeof handler;
  handler.prog_prepare_load_fn = tailor_program;
  if (const int result = libbpf_register_prog_handler(name, type, {}, &handler); result < 0)
    rings::throw_system_error(-result, "libbpf");
}

}  // namespace

void tailor_while_loading() {
  [[maybe_unused]] static const bool is_done = [] {
    handle_section("tailored_event", BPF_PROG_TYPE_PERF_EVENT);
    handle_section("tailored_hook", BPF_PROG_TYPE_RAW_TRACEPOINT);
    return true;
  }();
}

}  // namespace addrtop
