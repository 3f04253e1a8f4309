#include "flow/code_files.h"

#include <fmt/format.h>
#include <unistd.h>

namespace addrtop::flow {
namespace {

constexpr u64 part_size = u64{16} << 10;
// A part reaches into the next, for the instruction that begins at its end.
constexpr u64 overlap = 16;
constexpr std::size_t most_missing_files = 1000;

}  // namespace

Code CodeFiles::at(u32 pid, const Mapping& mapping, u64 address) {
  const auto [entry, is_new] = files_.try_emplace(code_file_key(mapping));
  File& file = entry->second;
  if (is_new) {
    file.found = open_code_file(pid, mapping, names_, is_live_);
    if (!file.found && missing_.size() < most_missing_files)
      missing_.emplace(names_.text(mapping.name));
  }
  if (!file.found) return {};

  const u64 offset = address - mapping.start + mapping.file_offset;
  const u64 inside = offset % part_size;
  const auto [part, is_unread] = file.parts.try_emplace(offset - inside);
  std::vector<u8>& bytes = part->second;
  if (is_unread && offset < file.found->file.size()) {
    bytes.resize(part_size + overlap);
    const ssize_t count =
        ::pread(file.found->file.fd(), bytes.data(), bytes.size(), static_cast<off_t>(part->first));
    bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    bytes_read_ += bytes.size();
  }
  if (inside >= bytes.size()) return {};
  const u64 before = std::min(inside, address - mapping.start);
  const u64 after = std::min<u64>(bytes.size() - inside, mapping.end - address);
  return {address - before, std::span(bytes).subspan(inside - before, before + after)};
}

void CodeFiles::note_missing(u64 address) {
  (is_kernel_address(address) ? lacks_kernel_ : lacks_mappings_) = true;
}

std::string CodeFiles::missing() const {
  constexpr std::size_t most_shown = 4;
  std::vector<std::string> names;
  if (lacks_kernel_) names.emplace_back("the kernel");
  if (lacks_mappings_) names.emplace_back("memory without a known mapping");
  names.insert(names.end(), missing_.begin(), missing_.end());
  const std::size_t shown = std::min(names.size(), most_shown);
  return fmt::format(
      "{}{}", fmt::join(std::span(names).first(shown), ", "),
      shown == names.size() ? "" : fmt::format(" and {} more", names.size() - shown));
}

void CodeFiles::clear() {
  files_.clear();
  blocks_.clear();
  bytes_read_ = 0;
}

}  // namespace addrtop::flow
