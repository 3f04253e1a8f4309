#include "formats/perf/header.h"

#include <fmt/format.h>

#include "formats/read_limits.h"
#include "model/ip_role.h"
#include "model/nodes.h"
#include "model/units.h"

namespace addrtop::perf {
namespace {

constexpr std::array used_features{
    build_ids,       host_name,      os_release,         arch,          cpu_count,
    cpu_description, cpu_id,         event_descriptions, pmu_mappings,  sample_time,
    memory_topology, writer_version, command_line,       numa_topology, cache_topology};

struct Section {
  u64 offset;
  u64 size;
};

constexpr u64 pipe_header_size = 16;
constexpr ReadLimit section_size{u64{64} << 20, "for a section", ReadLimit::Unit::bytes};
constexpr ReadLimit header_records_size{u64{64} << 20, "of header records", ReadLimit::Unit::bytes};
constexpr ReadLimit events_of_file{0xffff, "events"};
constexpr ReadLimit ids_of_file{u64{4} << 20, "event ids"};
constexpr ReadLimit memory_blocks{u64{1} << 20, "memory blocks"};
constexpr std::size_t feature_bitmap_size = 32;
constexpr u64 update_of_name = 2;

bool has_feature(Bytes bitmap, u64 feature) {
  return (static_cast<unsigned>(bitmap[feature / 8]) >> (feature % 8) & 1U) != 0;
}

bool is_inside(const InputFile& input, Section section) {
  const u64 size = input.size().value();
  return section.offset <= size && section.size <= size - section.offset;
}

std::vector<std::byte> load(InputFile& input, Section section) {
  section_size.check(section.size);
  if (!is_inside(input, section)) throw Malformed("a section lies outside the file");
  input.seek(section.offset);
  const Bytes bytes = ByteReader(input.peek(section.size)).take(section.size);
  return {bytes.begin(), bytes.end()};
}

std::string read_text(ByteReader& in) { return std::string(in.padded_text(in.read<u32>())); }

}  // namespace

Header::Header(InputFile& input) {
  ByteReader start(input.peek(pipe_header_size));
  start.read<u64>();
  if (start.read<u64>() == pipe_header_size) {
    input.skip(pipe_header_size);
  } else {
    // In file mode the names and host facts come after the records.
    input.make_seekable();
    read_sections(input);
  }
}

void Header::read_sections(InputFile& input) {
  const auto fixed =
      load(input, {pipe_header_size, sizeof(u64) + 3 * sizeof(Section) + feature_bitmap_size});
  ByteReader in(fixed);
  const auto entry_size = in.read<u64>();
  const auto entries = load(input, in.read<Section>());
  const auto data = in.read<Section>();
  in.read<Section>();
  if (entry_size < PERF_ATTR_SIZE_VER0 + sizeof(Section))
    throw Malformed("its events are too short");
  for (ByteReader list(entries); !list.empty();) {
    const Bytes attr = list.take(entry_size - sizeof(Section));
    add_event(attr, load(input, list.read<Section>()));
  }

  has_thread_files_ = has_feature(in.rest(), thread_files);
  // perf fills in the size last, so a killed one leaves 0.
  unfinished_ = data.size == 0 || !is_inside(input, data);
  if (!unfinished_) {
    data_end_ = data.offset + data.size;
    read_features(input, in.rest());
  }
  input.seek(data.offset);
}

// After the records stands a table with one section for each bit that is set.
void Header::read_features(InputFile& input, Bytes bitmap) {
  u64 entry = data_end_.value();
  for (u64 feature = 0; feature < 8 * bitmap.size(); ++feature) {
    if (!has_feature(bitmap, feature)) continue;
    try {
      const auto section = ByteReader(load(input, {entry, sizeof(Section)})).read<Section>();
      if (!is_inside(input, section)) unfinished_ = true;
      if (std::ranges::count(used_features, feature) != 0)
        absorb_feature(feature, load(input, section));
    } catch (const PastLimit& excess) {
      excess_ = excess.what();
    } catch (const Malformed&) {
      unfinished_ = true;
    }
    entry += sizeof(Section);
  }
}

// An older attr lacks the last fields, which are then 0; those of a newer one are not needed.
void Header::add_event(Bytes attr, Bytes ids) {
  events_of_file.check(events_.size() + 1);
  ids_of_file.add(id_count_, ids.size() / sizeof(u64));
  Event event{};
  std::memcpy(&event.attr, attr.data(), std::min(attr.size(), sizeof event.attr));
  event.name = fmt::format("event {}:{:#x}", event.attr.type, event.attr.config);
  event.id_count = ids.size() / sizeof(u64);
  for (ByteReader list(ids); !list.empty();) {
    event_by_id_[list.read<u64>()] = static_cast<u16>(events_.size());
  }
  events_.push_back(std::move(event));
}

void Header::absorb(const Record& record) {
  if (record.type == auxtrace_info) return absorb_aux_info(ByteReader(record.body));
  if (record.type == time_conv) return absorb_clock(ByteReader(record.body));
  constexpr std::array describing{header_attr, header_feature, header_build_id, event_update};
  if (std::ranges::count(describing, record.type) == 0) return;
  header_records_size.add(absorbed_bytes_, record.body.size());
  ByteReader in(record.body);
  if (record.type == header_attr) {
    ByteReader attr_start(record.body);
    attr_start.read<u32>();
    const Bytes attr = in.take(std::max<u32>(attr_start.read<u32>(), PERF_ATTR_SIZE_VER0));
    add_event(attr, in.rest());
  } else if (record.type == header_feature) {
    const auto feature = in.read<u64>();
    if (!in.empty()) absorb_feature(feature, in.rest());
  } else if (record.type == header_build_id) {
    absorb_build_id(record);
  } else if (in.read<u64>() == update_of_name) {
    const auto event = event_by_id_.find(in.read<u64>());
    if (event != event_by_id_.end()) events_[event->second].name = in.padded_text(in.rest().size());
  }
}

void Header::absorb_feature(u64 feature, Bytes payload) {
  ByteReader in(payload);
  if (in.empty()) return;
  switch (feature) {
    case host_name: host_.name = read_text(in); break;
    case os_release: host_.kernel = read_text(in); break;
    case writer_version: is_own_export_ = read_text(in) == own_writer; break;
    case arch: host_.arch = read_text(in); break;
    case cpu_count: host_.cpus = in.read<u32>(); break;
    case cpu_id: cpu_id_ = read_text(in); break;
    case command_line: absorb_command_line(in); break;
    case event_descriptions: absorb_event_names(in); break;
    case numa_topology: absorb_numa_topology(in); break;
    case cache_topology: absorb_caches(in); break;
    case memory_topology: absorb_memory_topology(in); break;
    case cpu_description:
      host_.cpu_model = read_text(in);
      host_.cpu_khz = khz_in_model_name(host_.cpu_model);
      break;
    case sample_time:
      if (const auto first = in.read<u64>(); first != 0) first_sample_time_ = first;
      break;
    case pmu_mappings:
      for (auto left = in.read<u32>(); left != 0; --left) {
        const auto type = in.read<u32>();
        pmu_names_[type] = read_text(in);
      }
      break;
    case build_ids:
      while (!in.empty()) {
        absorb_build_id(Record(in.take(ByteReader(in.rest()).read<perf_event_header>().size)));
      }
      break;
    default: break;
  }
}

void Header::absorb_command_line(ByteReader in) {
  auto left = in.read<u32>();
  if (left == 0 || read_text(in) != own_writer) return;
  while (--left != 0) {
    const std::string word = read_text(in);
    has_weights_in_ns_ |= word == weights_in_ns;
    is_of_faults_ |= word == source_of_faults;
  }
}

void Header::absorb_event_names(ByteReader in) {
  const auto count = in.read<u32>();
  const auto attr_size = in.read<u32>();
  for (std::size_t index = 0; index < count && index < events_.size(); ++index) {
    in.take(attr_size);
    const auto ids = in.read<u32>();
    events_[index].name = read_text(in);
    in.take_array(ids, sizeof(u64));
  }
}

void Header::absorb_numa_topology(ByteReader in) {
  host_.node_cpus.clear();
  for (auto left = in.read<u32>(); left != 0; --left) {
    const auto node = in.read<u32>();
    in.take_array(2, sizeof(u64));  // its memory, and how much is free
    host_.node_cpus.push_back({node, read_text(in)});
  }
}

// Every instance of each cache is listed, and the first of each level is that of the first CPU.
void Header::absorb_caches(ByteReader in) {
  if (in.read<u32>() != 1) return;
  host_.caches.clear();
  for (auto left = in.read<u32>(); left != 0; --left) {
    const auto level = in.read<u32>();
    in.take_array(3, sizeof(u32));  // the size of a line, the sets and the ways
    const bool holds_data = read_text(in) != "Instruction";
    const auto bytes = parse_size(read_text(in));
    read_text(in);  // the CPUs that share it
    if (holds_data && bytes && (host_.caches.empty() || level > host_.caches.back().level))
      host_.caches.push_back({level, *bytes});
  }
}

// For each node, a bitmap of the memory blocks that it has.
void Header::absorb_memory_topology(ByteReader in) {
  if (in.read<u64>() != 1 || !host_.nodes.empty()) return;
  const auto block_size = in.read<u64>();
  std::vector<NodeRange> blocks;
  for (auto left = in.read<u64>(); left != 0; --left) {
    const auto node = in.read<u64>();
    in.read<u64>();
    const auto bits = in.read<u64>();
    for (u64 first = 0; first < bits; first += 64) {
      for (auto word = in.read<u64>(); word != 0; word &= word - 1) {
        memory_blocks.check(blocks.size() + 1);
        const u64 start = (first + static_cast<u64>(std::countr_zero(word))) * block_size;
        blocks.push_back({start, start + block_size, node});
      }
    }
  }
  host_.nodes = joined_ranges(std::move(blocks));
}

void Header::absorb_build_id(const Record& record) {
  ByteReader in(record.body);
  in.read<u32>();
  const std::string_view id = as_text(in.take(20));
  const auto stated_size = static_cast<u8>(in.read<u32>());
  const bool size_is_stated = (record.misc & (1U << 15)) != 0;
  const std::string_view stated = size_is_stated ? id.substr(0, stated_size) : id;
  // Two containers may have different files under one path, and nothing tells which is whose.
  const auto known = build_ids_.try_emplace(std::string(in.padded_text(in.rest().size())), stated);
  if (known.first->second != stated) known.first->second.clear();
}

void Header::absorb_aux_info(ByteReader in) {
  if (aux_info_.kind != AuxInfo::none) return;
  const auto [kind, reserved] = in.read<std::array<u32, 2>>();
  aux_info_ = {kind, {in.rest().begin(), in.rest().end()}};
}

void Header::absorb_clock(ByteReader in) {
  at_spe_clock clock{};
  clock.shift = static_cast<u32>(in.read<u64>());
  clock.mult = static_cast<u32>(in.read<u64>());
  clock.zero = in.read<u64>();
  // Older versions of perf end here.
  if (!in.empty()) {
    clock.cycles = in.read<u64>();
    clock.mask = in.read<u64>();
    if (in.read<u8>() == 0) clock.mult = 0;
    if (in.read<u8>() == 0) clock.mask = 0;
  }
  clock_ = clock;
}

std::optional<u16> Header::event_of_pmu(u64 type) const {
  const auto found = std::ranges::find(events_, type, [](const Event& e) { return e.attr.type; });
  if (found == events_.end()) return {};
  return static_cast<u16>(found - events_.begin());
}

u16 Header::event_of(const Record& record) const {
  if (events_.empty()) throw Malformed("it names no event");
  if (events_.size() == 1) return 0;
  // Records that perf made up have the id 0, and the first event's layout.
  const u64 id = event_id_of(events_[0].attr, record).value_or(0);
  if (const auto found = event_by_id_.find(id); found != event_by_id_.end()) return found->second;
  if (id != 0 && record.type == PERF_RECORD_SAMPLE && !event_by_id_.empty()) {
    throw Malformed("a sample belongs to no event");
  }
  return 0;
}

std::string Header::build_id_of(const std::string& path) const {
  // The kernel's mapping has the name of its first symbol appended.
  constexpr std::string_view kernel = "[kernel.kallsyms]";
  const auto found = build_ids_.find(path.starts_with(kernel) ? std::string(kernel) : path);
  return found == build_ids_.end() ? std::string() : found->second;
}

std::string_view Header::pmu_of(const Event& event) const {
  const auto pmu = pmu_names_.find(event.attr.type);
  return pmu == pmu_names_.end() ? std::string_view() : pmu->second;
}

SampleLayout Header::layout_of(u16 event) const {
  // The kernel has zeroed the parts of the weight that the driver does not know.
  SampleLayout layout{events_[event].attr, AT_TIMES_INSTRUCTION, event};
  if (pmu_of(events_[event]) == "ibs_op") layout.traits |= AT_IS_IBS_OP;
  if (pmu_of(events_[event]) == "ibs_fetch") layout.traits |= AT_IS_IBS_FETCH;
  // Some kernels mark the stores of Atom cores as loads.
  if (events_[event].name.find("mem-stores") != std::string::npos) layout.traits |= AT_ONLY_STORES;
  layout.traits |= ip_traits_of(layout.attr, host_.arch);
  const bool is_precise_sampler = layout.attr.precise_ip >= 2 && !source_of(events_[event]).empty();
  layout.presumes_exact_ip = layout.attr.type != PERF_TYPE_SOFTWARE &&
                             (is_precise_sampler || (layout.traits & AT_IS_IBS_OP) != 0);
  return layout;
}

// Empty for an event that is not one of the memory samplers.
std::string Header::source_of(const Event& event) const {
  if (pmu_of(event).starts_with("ibs_")) return "ibs";
  if (event.attr.precise_ip == 0 || (event.attr.sample_type & PERF_SAMPLE_DATA_SRC) == 0) return {};
  // AMD's kernel driver hands precise events to IBS.
  if (cpu_id_.starts_with("AuthenticAMD")) return "ibs";
  return (event.attr.sample_type & PERF_SAMPLE_WEIGHT_TYPE) != 0 ? "pebs" : "";
}

RunInfo Header::run_info() const {
  RunInfo info;
  info.source = is_of_faults_ ? "faults" : "event";
  info.path = "mmap";
  info.start_time = first_sample_time_;
  info.host = host_;
  if (!is_own_export_) info.extra.stored_chains = StoredChains::unchecked;
  for (const Event& event : events_) {
    info.events.push_back(event.name);
    if (const std::string source = source_of(event); !source.empty()) info.source = source;
    const auto records = [&event](u64 fields) { return (event.attr.sample_type & fields) != 0; };
    if (records(PERF_SAMPLE_WEIGHT_TYPE) ||
        (pmu_of(event) == "ibs_fetch" && records(PERF_SAMPLE_RAW))) {
      info.latency_unit = has_weights_in_ns_ ? LatencyUnit::ns : LatencyUnit::cycles;
    }
    info.extra.call_chains |= records(PERF_SAMPLE_CALLCHAIN);
    info.extra.registers |= records(PERF_SAMPLE_REGS_INTR);
    info.extra.physical_address |= records(PERF_SAMPLE_PHYS_ADDR);
    info.extra.page_size |= records(PERF_SAMPLE_DATA_PAGE_SIZE);
    info.extra.transaction |= records(PERF_SAMPLE_TRANSACTION);
    if (records(PERF_SAMPLE_BRANCH_STACK)) info.extra.branches |= event.attr.branch_sample_type;
  }
  return info;
}

}  // namespace addrtop::perf
