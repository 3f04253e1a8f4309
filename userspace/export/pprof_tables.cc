#include "export/pprof_tables.h"

#include "binary/build_id.h"
#include "export/exporters.h"
#include "model/text.h"

namespace addrtop {
namespace {

using protozero::pbf_writer;

// The field numbers of pprof's profile.proto.
enum TableField : u32 { profile_mapping = 3, profile_location, profile_function, profile_string };
enum MappingField : u32 {
  mapping_own_id = 1,
  mapping_start,
  mapping_limit,
  mapping_offset,
  mapping_file,
  mapping_build_id,
  mapping_has_functions,
  mapping_has_files,
  mapping_has_lines,
  mapping_has_inlines
};
enum LocationField : u32 { location_own_id = 1, location_mapping, location_address, location_line };
enum LineField : u32 { line_function = 1, line_number };
enum FunctionField : u32 { function_own_id = 1, function_name, function_file = 4 };

constexpr std::size_t recent_locations = 4096;

// Ids begin at 1.
template <typename Map>
std::pair<u32, bool> id_in(Map& ids, const typename Map::key_type& key) {
  const auto [entry, is_new] = ids.try_emplace(key, static_cast<u32>(ids.size() + 1));
  return {entry->second, is_new};
}

}  // namespace

PprofTables::PprofTables(const ProcessTable& processes, Output& output)
    : processes_(processes), gzip_(output), recent_(recent_locations) {
  string_id("");
}

u32 PprofTables::string_id(std::string_view text) {
  const u32 id = strings_.intern(text);
  if (id == string_count_) {
    ++string_count_;
    write([text](pbf_writer& profile) { profile.add_string(profile_string, printable(text)); });
  }
  return id;
}

u32 PprofTables::location_at(u32 pid, u64 address) {
  Recent& recent = recent_[at_mix(pid, address) % recent_locations];
  if (recent.location == 0 || recent.address != address || recent.pid != pid ||
      recent.generation != processes_.generation()) {
    recent = {address, processes_.generation(), pid, find_location(pid, address)};
  }
  return recent.location;
}

u32 PprofTables::location_named(std::string_view function) {
  const Line line{function_id(function, {}), 0};
  return location_id(0, 0, {&line, 1});
}

u32 PprofTables::find_location(u32 pid, u64 address) {
  lines_.clear();
  for (const Frame& frame : processes_.frames(pid, address))
    lines_.push_back({function_id(text(frame.function), text(frame.file)), frame.line});
  if (lines_.empty()) lines_.push_back({function_id({}, {}), 0});
  return location_id(mapping_id(pid, address), address, lines_);
}

u32 PprofTables::mapping_id(u32 pid, u64 address) {
  const Mapping* mapping = processes_.mapping_at(pid, address);
  if (mapping == nullptr) return 0;
  const u32 file = string_id(text(mapping->name));
  const u32 build_id =
      string_id(is_stamp(text(mapping->build_id)) ? "" : to_hex(text(mapping->build_id)));
  return id_in(mappings_, {mapping->start, mapping->end, mapping->file_offset, file, build_id})
      .first;
}

// pprof takes the first mapping for the program's.
void PprofTables::finish() {
  for (const bool are_programs : {true, false}) {
    for (const auto& entry : mappings_) {
      const std::string_view path = strings_.text(std::get<3>(entry.first));
      if ((path.starts_with('/') && path.find(".so") == std::string_view::npos) != are_programs)
        continue;
      write([&entry](pbf_writer& profile) {
        const auto [start, end, offset, file, build_id] = entry.first;
        pbf_writer out(profile, profile_mapping);
        out.add_uint64(mapping_own_id, entry.second);
        out.add_uint64(mapping_start, start);
        out.add_uint64(mapping_limit, end);
        out.add_uint64(mapping_offset, offset);
        out.add_uint64(mapping_file, file);
        out.add_uint64(mapping_build_id, build_id);
        // Or pprof would name the code again, from whatever file has that path by then.
        for (const u32 field :
             {mapping_has_functions, mapping_has_files, mapping_has_lines, mapping_has_inlines})
          out.add_bool(field, true);
      });
    }
  }
  gzip_.finish();
}

u32 PprofTables::function_id(std::string_view name, std::string_view file) {
  const u32 name_id = string_id(name.empty() ? unknown_frame : name);
  const u32 file_id = string_id(file);
  const auto [id, is_new] = id_in(functions_, {name_id, file_id});
  if (!is_new) return id;
  write([&, own_id = id](pbf_writer& profile) {
    pbf_writer out(profile, profile_function);
    out.add_uint64(function_own_id, own_id);
    out.add_uint64(function_name, name_id);
    out.add_uint64(function_file, file_id);
  });
  return id;
}

// A JIT can put other code at the same address, so the function is part of the key.
u32 PprofTables::location_id(u32 mapping, u64 address, std::span<const Line> lines) {
  const auto [id, is_new] = id_in(locations_, {mapping, address, lines[0].function});
  if (!is_new) return id;
  write([&, own_id = id](pbf_writer& profile) {
    pbf_writer out(profile, profile_location);
    out.add_uint64(location_own_id, own_id);
    out.add_uint64(location_mapping, mapping);
    out.add_uint64(location_address, address);
    for (const Line& line : lines) {
      pbf_writer entry(out, location_line);
      entry.add_uint64(line_function, line.function);
      entry.add_uint64(line_number, line.number);
    }
  });
  return id;
}

std::string_view PprofTables::text(std::optional<u32> name) const {
  return name ? processes_.names().text(*name) : std::string_view();
}

}  // namespace addrtop
