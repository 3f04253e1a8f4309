#include "btf/btf_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "rings/unique_fd.h"
#include "system/system_files.h"

namespace addrtop::types {
namespace {

std::size_t bytes_after(const btf_type& type) {
  const std::size_t count = BTF_INFO_VLEN(type.info);
  switch (BtfFile::kind_of(type)) {
    case BTF_KIND_INT:
    case BTF_KIND_VAR:
    case BTF_KIND_DECL_TAG: return sizeof(u32);
    case BTF_KIND_ARRAY: return sizeof(btf_array);
    case BTF_KIND_STRUCT:
    case BTF_KIND_UNION: return count * sizeof(btf_member);
    case BTF_KIND_ENUM: return count * sizeof(btf_enum);
    case BTF_KIND_ENUM64: return count * sizeof(btf_enum64);
    case BTF_KIND_FUNC_PROTO: return count * sizeof(btf_param);
    case BTF_KIND_DATASEC: return count * sizeof(btf_var_secinfo);
    default:
      if (BtfFile::kind_of(type) > BTF_KIND_ENUM64) rings::throw_system_error(EOPNOTSUPP, "BTF");
      return 0;
  }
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
  for (std::size_t offset = 0; offset < types_.size();) {
    expect_sound(types_.size() - offset >= sizeof(btf_type));
    offsets_.push_back(static_cast<u32>(offset));
    offset += sizeof(btf_type) + bytes_after((*this)[end_id() - 1]);
    expect_sound(offset <= types_.size());
  }
}

const btf_type& BtfFile::operator[](u32 id) const {
  static constexpr btf_type nothing{};
  return id != 0 && id < end_id() ? *reinterpret_cast<const btf_type*>(types_.data() + offsets_[id])
                                  : nothing;
}

}  // namespace addrtop::types
