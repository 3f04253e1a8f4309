#include "binary/go_functions.h"

#include <cstring>

namespace addrtop {
namespace {

constexpr u32 mark_of_go_1_18 = 0xfffffff0;
constexpr u32 mark_of_go_1_20 = 0xfffffff1;

// The places of the fields in a function's record.
enum { name_field = 4, file_series_field = 20, line_series_field = 24, unit_field = 32 };

}  // namespace

GoFunctions::GoFunctions(const ElfFile& file) : elf_(file.passing_handle()) {
  Elf_Scn* section = section_of(elf_.get(), ".gopclntab");
  if (section == nullptr) section = section_of(elf_.get(), ".data.rel.ro.gopclntab");
  GElf_Shdr header;
  if (gelf_getshdr(section, &header) == nullptr || header.sh_size > file.reading_limit()) return;
  const Elf_Data* data = elf_rawdata(section, nullptr);
  if (data == nullptr || data->d_buf == nullptr) return;
  table_ = {static_cast<const char*>(data->d_buf), data->d_size};

  // After the mark come two bytes of padding, the step, the size of a word, and eight words.
  const auto mark = read<u32>(0);
  if ((mark != mark_of_go_1_18 && mark != mark_of_go_1_20) || read<u8>(7) != sizeof(u64)) return;
  const auto word = [this](u64 number) { return read<u64>(sizeof(u64) * (number + 1)); };
  step_ = std::max<u64>(read<u8>(6), 1);
  count_ = std::min<u64>(word(0), table_.size() / sizeof(u64));
  text_ = word(2);
  names_ = word(3);
  units_ = word(4);
  files_ = word(5);
  series_ = word(6);
  functions_ = word(7);

  // A linker may leave the start of the code to a relocation. Go's own puts it first, and then
  // one of its functions is the program's entry.
  if (text_ != 0 || gelf_getshdr(file.section(".text"), &header) == nullptr) return;
  text_ = header.sh_addr;
  const u64 entry = file.header().e_entry;
  const auto index = index_at(entry);
  if (!index || start_of(*index) != entry || !(*this)[*index].name.starts_with("_rt0_")) count_ = 0;
}

template <typename Number>
Number GoFunctions::read(u64 offset) const {
  Number number = 0;
  if (offset < table_.size() && table_.size() - offset >= sizeof number)
    std::memcpy(&number, &table_[offset], sizeof number);
  return number;
}

std::string_view GoFunctions::text_at(u64 offset) const {
  const std::string_view rest = table_.substr(std::min<u64>(offset, table_.size()));
  return rest.substr(0, rest.find('\0'));
}

// The index has two numbers for each function, and one more for the end of the last.
u64 GoFunctions::start_of(u64 index) const { return text_ + read<u32>(functions_ + 8 * index); }
u64 GoFunctions::record_of(u64 index) const {
  return functions_ + read<u32>(functions_ + 8 * index + 4);
}

GoFunctions::Function GoFunctions::operator[](u64 index) const {
  return {start_of(index), start_of(index + 1),
          text_at(names_ + read<u32>(record_of(index) + name_field))};
}

std::optional<u64> GoFunctions::index_at(u64 address) const {
  if (count_ == 0 || address < start_of(0) || address >= start_of(count_)) return {};
  u64 low = 0;
  for (u64 high = count_; high - low > 1;) {
    const u64 middle = (low + high) / 2;
    (start_of(middle) <= address ? low : high) = middle;
  }
  return low;
}

// A series is pairs of varints: a change of the value, in zigzag form, and how far that then holds.
std::optional<u32> GoFunctions::value_at(u64 series, u64 distance) const {
  u64 offset = series_ + series;
  const auto next = [&] {
    u32 number = 0;
    for (u32 shift = 0; shift < 32; shift += 7) {
      const auto byte = read<u8>(offset++);
      number |= (byte & 0x7fU) << shift;
      if (byte < 0x80) break;
    }
    return number;
  };
  u32 value = ~u32{0};
  for (u64 end = 0; series != 0;) {
    const u32 change = next();
    const u32 length = next();
    if (length == 0 || (change == 0 && end != 0)) break;
    value += (change >> 1) ^ -(change & 1);
    end += length * step_;
    if (distance < end) return value;
  }
  return {};
}

std::optional<GoFunctions::Line> GoFunctions::line_at(u64 address) const {
  const auto index = index_at(address);
  if (!index) return {};
  const u64 record = record_of(*index);
  const u64 distance = address - start_of(*index);
  const auto file = value_at(read<u32>(record + file_series_field), distance);
  const auto line = value_at(read<u32>(record + line_series_field), distance);
  if (!file || !line) return {};
  const u64 place = units_ + sizeof(u32) * (u64{read<u32>(record + unit_field)} + *file);
  const std::string_view path = text_at(files_ + read<u32>(place));
  return path.empty() ? std::nullopt : std::optional(Line{path, *line});
}

}  // namespace addrtop
