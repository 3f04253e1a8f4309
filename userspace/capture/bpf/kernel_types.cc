#include "capture/bpf/kernel_types.h"

#include <bpf/btf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cstring>
#include <memory>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "rings/unique_fd.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

constexpr const char* kernel_btf_path = "/sys/kernel/btf/vmlinux";

rings::UniqueFd open_kernel_btf() {
  return rings::checked_fd(::open(kernel_btf_path, O_RDONLY | O_CLOEXEC), "open");
}

// Newer kernels let it be mapped, and the others are read.
class KernelBtfFile {
 public:
  KernelBtfFile() {
    const auto file = open_kernel_btf();
    struct stat status {};
    ::fstat(file.get(), &status);
    const auto size = static_cast<std::size_t>(status.st_size);
    if (void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
        start != MAP_FAILED) {
      mapped_ = {static_cast<char*>(start), size};
    } else {
      copy_ = read_text_file(kernel_btf_path).value_or("");
    }
  }
  KernelBtfFile(const KernelBtfFile&) = delete;
  KernelBtfFile& operator=(const KernelBtfFile&) = delete;
  ~KernelBtfFile() {
    if (!mapped_.empty()) ::munmap(mapped_.data(), mapped_.size());
  }

  [[nodiscard]] std::span<const char> bytes() const {
    return mapped_.empty() ? std::span<const char>(copy_) : mapped_;
  }

 private:
  std::span<char> mapped_;
  std::string copy_;
};

std::size_t bytes_after(const btf_type& type) {
  const std::size_t count = btf_vlen(&type);
  switch (btf_kind(&type)) {
    case BTF_KIND_INT:
    case BTF_KIND_VAR:
    case BTF_KIND_DECL_TAG: return sizeof(u32);
    case BTF_KIND_ARRAY: return sizeof(struct btf_array);
    case BTF_KIND_STRUCT:
    case BTF_KIND_UNION: return count * sizeof(btf_member);
    case BTF_KIND_ENUM: return count * sizeof(struct btf_enum);
    case BTF_KIND_ENUM64: return count * sizeof(struct btf_enum64);
    case BTF_KIND_FUNC_PROTO: return count * sizeof(btf_param);
    case BTF_KIND_DATASEC: return count * sizeof(btf_var_secinfo);
    default:
      if (btf_kind(&type) > BTF_KIND_ENUM64) rings::throw_system_error(EOPNOTSUPP, "BTF");
      return 0;
  }
}

// Keeps the records and the members whose names the object has. Pointers lead nowhere, since a
// relocation never follows one.
class TypeExcerpt {
 public:
  explicit TypeExcerpt(const btf& object) {
    for (u32 id = 1; id < btf__type_cnt(&object); ++id) {
      const btf_type* type = btf__type_by_id(&object, id);
      if (!btf_is_composite(type)) continue;
      const std::string_view name = btf__name_by_offset(&object, type->name_off);
      if (!name.empty()) wanted_records_.insert(name.substr(0, name.find("___")));
      for (const btf_member& member : std::span(btf_members(type), btf_vlen(type)))
        wanted_members_.insert(btf__name_by_offset(&object, member.name_off));
    }
    wanted_members_.insert("");
  }

  KernelTypes take_from(std::span<const char> kernel) {
    const auto* header = reinterpret_cast<const btf_header*>(kernel.data());
    if (!excerpt_ || kernel.size() < sizeof *header ||
        kernel.size() < u64{header->hdr_len} + header->str_off + header->str_len) {
      rings::throw_system_error(EIO, "BTF");
    }
    first_type_ = kernel.data() + header->hdr_len + header->type_off;
    strings_ = kernel.data() + header->hdr_len + header->str_off;

    KernelTypes result;
    std::vector<u32> roots;
    offsets_.reserve(header->type_len / sizeof(btf_type) + 1);
    for (u32 offset = 0; offset < header->type_len;) {
      const auto id = static_cast<u32>(offsets_.size());
      offsets_.push_back(offset);
      const btf_type& type = type_at(id);
      offset += static_cast<u32>(sizeof type + bytes_after(type));
      const char* name = strings_ + type.name_off;
      if (btf_is_composite(&type) && wanted_records_.contains(name)) roots.push_back(id);
      if (btf_is_func(&type) && std::strcmp(name, "bpf_cast_to_kern_ctx") == 0)
        result.cast_to_kern_ctx = id;
    }
    for (const u32 root : roots) copy(root);
    u32 size = 0;
    const void* bytes = btf__raw_data(excerpt_.get(), &size);
    if (bytes == nullptr) rings::throw_system_error(ENOMEM, "BTF");
    result.btf.assign(static_cast<const char*>(bytes), size);
    return result;
  }

 private:
  static int checked(int result) {
    if (result < 0) rings::throw_system_error(-result, "BTF");
    return result;
  }

  [[nodiscard]] const btf_type& type_at(u32 id) const {
    return *reinterpret_cast<const btf_type*>(first_type_ + offsets_.at(id));
  }

  // Returns its id in the excerpt, or 0 for a kind that no program reads.
  int copy(u32 id) {
    if (!copies_.contains(id)) copies_.emplace(id, checked(add(type_at(id))));
    return copies_.at(id);
  }

  int add(const btf_type& type) {
    if (btf_is_mod(&type) || btf_is_typedef(&type)) return copy(type.type);
    if (btf_is_composite(&type)) return add_record(type);
    if (btf_is_ptr(&type)) return btf__add_ptr(excerpt_.get(), 0);
    if (btf_is_int(&type)) {
      return btf__add_int(excerpt_.get(), strings_ + type.name_off, type.size,
                          btf_int_encoding(&type));
    }
    if (!btf_is_array(&type)) return 0;
    const struct btf_array& array = *btf_array(&type);
    const int index = copy(array.index_type);
    const int element = copy(array.type);
    return element == 0 ? 0 : btf__add_array(excerpt_.get(), index, element, array.nelems);
  }

  int add_record(const btf_type& type) {
    const btf_member* members = btf_members(&type);
    // A record's members must be added right after it, so their types come first.
    std::vector<int> types;
    for (const btf_member& member : std::span(members, btf_vlen(&type)))
      types.push_back(wanted_members_.contains(strings_ + member.name_off) ? copy(member.type) : 0);
    const auto add_kind = btf_is_union(&type) ? btf__add_union : btf__add_struct;
    const int id = checked(add_kind(excerpt_.get(), strings_ + type.name_off, type.size));
    for (u32 index = 0; index < types.size(); ++index) {
      if (types[index] == 0) continue;
      checked(btf__add_field(excerpt_.get(), strings_ + members[index].name_off, types[index],
                             btf_member_bit_offset(&type, index),
                             btf_member_bitfield_size(&type, index)));
    }
    return id;
  }

  std::unordered_set<std::string_view> wanted_records_;
  std::unordered_set<std::string_view> wanted_members_;
  const char* first_type_ = nullptr;
  const char* strings_ = nullptr;
  std::vector<u32> offsets_{0};  // by id; 0 is void
  std::unordered_map<u32, int> copies_{{0, 0}};
  std::unique_ptr<btf, void (*)(btf*)> excerpt_{btf__new_empty(), btf__free};
};

}  // namespace

KernelTypes kernel_types_for(const btf& object) {
  return TypeExcerpt(object).take_from(KernelBtfFile().bytes());
}

void store_kernel_types(const KernelTypes& types, int memory_file) {
  // ulimit -f holds for memory too. The whole is slower, but as good.
  if (rlimit limit{};
      ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= types.btf.size() &&
      ::write(memory_file, types.btf.data(), types.btf.size()) == std::ssize(types.btf)) {
    return;
  }
  if (::dup3(open_kernel_btf().get(), memory_file, O_CLOEXEC) < 0)
    rings::throw_system_error(errno, "dup3");
}

}  // namespace addrtop
