#include "binary/go_functions.h"

#include <algorithm>

namespace addrtop {
namespace {

constexpr u32 mark_of_go_1_18 = 0xfffffff0;
constexpr u32 mark_of_go_1_20 = 0xfffffff1;

// The places of the fields in a function's record.
enum {
  name_field = 4,
  frame_series_field = 16,
  file_series_field = 20,
  line_series_field = 24,
  unit_field = 32
};

}  // namespace

GoFunctions::GoFunctions(const ElfFile& file, u64 room) : file_(file.fd()) {
  Elf_Scn* section = file.section(".gopclntab");
  if (section == nullptr) section = file.section(".data.rel.ro.gopclntab");
  if (gelf_getshdr(section, &section_) == nullptr) return;

  // After the mark come two bytes of padding, the step, the size of a word, and eight words.
  const std::string header = read(0, 9 * sizeof(u64));
  if (header.size() != 9 * sizeof(u64)) return;
  ByteReader in(std::as_bytes(std::span(header)));
  const auto mark = in.read<u32>();
  in.take(2);
  step_ = std::max<u64>(in.read<u8>(), 1);
  if ((mark != mark_of_go_1_18 && mark != mark_of_go_1_20) || in.read<u8>() != sizeof(u64)) return;
  flags_field_ = mark == mark_of_go_1_18 ? 37 : 41;
  const auto count = in.read<u64>();
  in.take(sizeof(u64));  // the number of files
  for (u64* word : {&text_, &names_, &units_, &files_, &series_, &functions_})
    *word = in.read<u64>();
  if (count >= room / sizeof(Entry)) return;
  const std::string entries = read(functions_, (count + 1) * sizeof(Entry));
  if (entries.size() != (count + 1) * sizeof(Entry)) return;
  index_.resize(count + 1);
  std::memcpy(index_.data(), entries.data(), entries.size());

  // A linker may leave the start of the code to a relocation. Go's own puts it first, and then
  // one of its functions is the program's entry.
  GElf_Shdr code;
  if (text_ != 0 || gelf_getshdr(file.section(".text"), &code) == nullptr) return;
  text_ = code.sh_addr;
  const u64 entry = file.header().e_entry;
  const auto function = find(entry);
  if (!function || bounds_of(*function).start != entry || !name_of(*function).starts_with("_rt0_"))
    index_.clear();
}

std::string GoFunctions::read(u64 offset, u64 size) const {
  if (offset >= section_.sh_size) return {};
  std::string bytes(std::min(size, section_.sh_size - offset), '\0');
  const ssize_t done =
      ::pread(file_, bytes.data(), bytes.size(), static_cast<off_t>(section_.sh_offset + offset));
  bytes.resize(done > 0 ? static_cast<std::size_t>(done) : 0);
  return bytes;
}

u32 GoFunctions::number_at(u64 offset) const {
  u32 number = 0;
  const std::string bytes = read(offset, sizeof number);
  std::memcpy(&number, bytes.data(), bytes.size());
  return number;
}

std::string GoFunctions::text_at(u64 offset) const {
  constexpr u64 longest = 4096;
  const std::string bytes = read(offset, longest);
  return bytes.substr(0, bytes.find('\0'));
}

std::optional<u32> GoFunctions::find(u64 address) const {
  const auto next = std::ranges::upper_bound(index_, address - text_, {},
                                             [](Entry entry) { return u64{entry.start}; });
  if (next == index_.begin() || next == index_.end()) return {};
  return static_cast<u32>(next - index_.begin() - 1);
}

Bounds GoFunctions::bounds_of(u32 function) const {
  return {text_ + index_[function].start, index_[function + 1].start - index_[function].start};
}

std::string GoFunctions::name_of(u32 function) const {
  return text_at(names_ + number_at(functions_ + index_[function].record + name_field));
}

// A series is pairs of varints: a change of the value, in zigzag form, and how far that then holds.
std::optional<u32> GoFunctions::value_at(u64 series, u64 distance) const try {
  constexpr u64 longest_pair = 10;
  constexpr u64 longest_series = 1 << 20;
  if (series == 0) return {};
  const std::string bytes =
      read(series_ + series, std::min(longest_pair * (distance + 1), longest_series));
  ByteReader in(std::as_bytes(std::span(bytes)));
  u32 value = ~u32{0};
  for (u64 end = 0; end <= distance;) {
    const auto change = static_cast<u32>(in.varint());
    if (change == 0 && end != 0) return {};
    value += (change >> 1) ^ -(change & 1);
    end += in.varint() * step_;
  }
  return value;
} catch (const Malformed&) {
  return {};
}

std::optional<GoFunctions::Frame> GoFunctions::frame_at(u64 address) const {
  const auto function = find(address);
  if (!function) return {};
  const u64 record = functions_ + index_[*function].record;
  const auto size =
      value_at(number_at(record + frame_series_field), address - bounds_of(*function).start);
  const std::string field = read(record + flags_field_, 1);
  if (!size || field.empty()) return {};
  const auto flags = static_cast<u8>(field[0]);
  return Frame{*size, (flags & 1U) != 0, (flags & 2U) != 0};
}

std::optional<GoFunctions::Line> GoFunctions::line_at(u64 address) const {
  const auto function = find(address);
  if (!function) return {};
  const u64 record = functions_ + index_[*function].record;
  const u64 distance = address - bounds_of(*function).start;
  const auto file = value_at(number_at(record + file_series_field), distance);
  const auto line = value_at(number_at(record + line_series_field), distance);
  if (!file || !line) return {};
  const u64 place = units_ + sizeof(u32) * (u64{number_at(record + unit_field)} + *file);
  std::string path = text_at(files_ + number_at(place));
  return path.empty() ? std::nullopt : std::optional(Line{std::move(path), *line});
}

}  // namespace addrtop
