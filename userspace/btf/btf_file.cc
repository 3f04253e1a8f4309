#include "btf/btf_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "rings/unique_fd.h"
#include "system/system_files.h"

namespace addrtop::types {
namespace {

// The bytes that follow an entry of one kind.
struct BtfTail {
  u8 fixed = 0;
  u8 for_each_part = 0;
};

// A table in place of branches, since no CPU predicts the next entry's kind.
constexpr auto btf_tails = [] {
  std::array<BtfTail, BTF_KIND_ENUM64 + 1> tails{};
  tails[BTF_KIND_INT] = tails[BTF_KIND_VAR] = tails[BTF_KIND_DECL_TAG] = {sizeof(u32), 0};
  tails[BTF_KIND_ARRAY] = {sizeof(btf_array), 0};
  tails[BTF_KIND_STRUCT] = tails[BTF_KIND_UNION] = {0, sizeof(btf_member)};
  tails[BTF_KIND_ENUM] = {0, sizeof(btf_enum)};
  tails[BTF_KIND_ENUM64] = {0, sizeof(btf_enum64)};
  tails[BTF_KIND_FUNC_PROTO] = {0, sizeof(btf_param)};
  tails[BTF_KIND_DATASEC] = {0, sizeof(btf_var_secinfo)};
  return tails;
}();

std::size_t bytes_after(const btf_type& type) {
  if (BtfFile::kind_of(type) >= btf_tails.size()) rings::throw_system_error(EOPNOTSUPP, "BTF");
  const BtfTail tail = btf_tails[BtfFile::kind_of(type)];
  return tail.fixed + std::size_t{BTF_INFO_VLEN(type.info)} * tail.for_each_part;
}

void expect_sound(bool is_so) {
  if (!is_so) rings::throw_system_error(EIO, "BTF");
}

}  // namespace

// Newer kernels let it be mapped, and the others are read.
BtfFile::BtfFile() {
  const auto file = rings::checked_fd(::open(kernel_path, O_RDONLY | O_CLOEXEC), "open");
  struct stat status {};
  ::fstat(file.get(), &status);
  const auto size = static_cast<std::size_t>(status.st_size);
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) {
    copy_and_index(read_text_file(kernel_path).value_or(""));
    return;
  }
  storage_ = std::shared_ptr<void>(start, [size](void* mapped) { ::munmap(mapped, size); });
  index({static_cast<const char*>(start), size});
}

BtfFile::BtfFile(std::string bytes) { copy_and_index(std::move(bytes)); }

void BtfFile::copy_and_index(std::string bytes) {
  const auto copy = std::make_shared<const std::string>(std::move(bytes));
  storage_ = copy;
  index(*copy);
}

void BtfFile::index(std::string_view bytes) {
  expect_sound(bytes.size() >= sizeof(btf_header));
  const auto& header = *reinterpret_cast<const btf_header*>(bytes.data());
  const auto section = [&](u64 offset, u64 size) {
    expect_sound(header.hdr_len + offset + size <= bytes.size());
    return bytes.substr(header.hdr_len + offset, size);
  };
  types_ = section(header.type_off, header.type_len);
  strings_ = section(header.str_off, header.str_len);
  expect_sound(header.magic == BTF_MAGIC && strings_.ends_with('\0') &&
               (header.hdr_len + header.type_off) % alignof(btf_type) == 0);
  offsets_.reserve(types_.size() / sizeof(btf_type) + 1);
  for (std::size_t offset = 0; offset < types_.size();) {
    // Each entry's place is known only from the one before, and none is in a cache.
    constexpr std::size_t ahead = 1024;
    __builtin_prefetch(&types_[std::min(offset + ahead, types_.size() - 1)]);
    expect_sound(types_.size() - offset >= sizeof(btf_type));
    offsets_.push_back(static_cast<u32>(offset));
    offset += sizeof(btf_type) + bytes_after(*reinterpret_cast<const btf_type*>(&types_[offset]));
    expect_sound(offset <= types_.size());
  }
}

}  // namespace addrtop::types
