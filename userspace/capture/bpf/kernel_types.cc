#include "capture/bpf/kernel_types.h"

#include <bpf/btf.h>
#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <bitset>
#include <memory>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "btf/btf_file.h"
#include "rings/unique_fd.h"

namespace addrtop {
namespace {

// Keeps the records and the members whose names the objects have. Pointers lead nowhere, since a
// relocation never follows one.
class TypeExcerpt {
 public:
  void want_names_of(const btf& object) {
    for (u32 id = 1; id < btf__type_cnt(&object); ++id) {
      const btf_type* type = btf__type_by_id(&object, id);
      if (!btf_is_composite(type)) continue;
      const std::string_view name = btf__name_by_offset(&object, type->name_off);
      if (!name.empty()) {
        const std::string record(*wanted_records_.insert(name.substr(0, name.find("___"))).first);
        wanted_initials_.set(initials_of(record.c_str()));
      }
      for (const btf_member& member : std::span(btf_members(type), btf_vlen(type)))
        wanted_members_.insert(btf__name_by_offset(&object, member.name_off));
    }
  }

  KernelTypes take() {
    if (!excerpt_) rings::throw_system_error(ENOMEM, "BTF");
    KernelTypes result;
    const btf_type* sample_data = nullptr;
    const btf_type* helpers = nullptr;
    for (u32 id = 1; id < kernel_.end_id(); ++id) {
      const btf_type& type = kernel_[id];
      if (is_wanted_record(type)) {
        copy(id);
        if (kernel_.has_name(type, "perf_sample_data")) sample_data = &type;
        if (kernel_.has_name(type, "bpf_perf_event_data_kern")) result.event_context = id;
        if (result.task == 0 && kernel_.has_name(type, "task_struct")) result.task = id;
      }
      if (!result.rdonly_cast && btf_is_func(&type) && kernel_.has_name(type, "bpf_rdonly_cast"))
        result.rdonly_cast = id;
      if (btf_is_enum(&type) && kernel_.has_name(type, "bpf_func_id")) helpers = &type;
    }
    // The helpers' numbers only grow, and bpf_loop has the highest of those that the programs call.
    if (!has_part<struct btf_enum>(helpers, "BPF_FUNC_loop"))
      result.missing.emplace_back("bpf_loop");
    if (!has_part<btf_member>(sample_data, "sample_flags"))
      result.missing.emplace_back("perf_sample_data.sample_flags");
    result.prepares_samples = has_part<btf_member>(sample_data, "dyn_size");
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

  [[nodiscard]] const char* name_at(u32 offset) const { return kernel_.name_at(offset); }

  // `name` is not empty.
  static std::size_t initials_of(const char* name) {
    return std::size_t{static_cast<u8>(name[0])} << 8 | static_cast<u8>(name[1]);
  }

  // Each start of a run asks this of over 10,000 records, and hashing them all would show.
  [[nodiscard]] bool is_wanted_record(const btf_type& type) const {
    if (!btf_is_composite(&type)) return false;
    const char* name = name_at(type.name_off);
    return name[0] != '\0' && wanted_initials_[initials_of(name)] && wanted_records_.contains(name);
  }

  template <typename Part>
  [[nodiscard]] bool has_part(const btf_type* type, std::string_view name) const {
    return type != nullptr &&
           std::ranges::any_of(types::BtfFile::parts_of<Part>(*type),
                               [&](const Part& part) { return name_at(part.name_off) == name; });
  }

  // Returns its id in the excerpt, or 0 for a kind that no program reads.
  int copy(u32 id) {
    if (!copies_.contains(id)) copies_.emplace(id, checked(add(kernel_[id])));
    return copies_.at(id);
  }

  int add(const btf_type& type) {
    if (btf_is_mod(&type) || btf_is_typedef(&type)) return copy(type.type);
    if (btf_is_composite(&type)) return add_record(type);
    if (btf_is_ptr(&type)) return btf__add_ptr(excerpt_.get(), 0);
    if (btf_is_int(&type)) {
      return btf__add_int(excerpt_.get(), name_at(type.name_off), type.size,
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
      types.push_back(wanted_members_.contains(name_at(member.name_off)) ? copy(member.type) : 0);
    const auto add_kind = btf_is_union(&type) ? btf__add_union : btf__add_struct;
    const int id = checked(add_kind(excerpt_.get(), name_at(type.name_off), type.size));
    for (u32 index = 0; index < types.size(); ++index) {
      if (types[index] == 0) continue;
      checked(btf__add_field(excerpt_.get(), name_at(members[index].name_off), types[index],
                             btf_member_bit_offset(&type, index),
                             btf_member_bitfield_size(&type, index)));
    }
    return id;
  }

  std::unordered_set<std::string_view> wanted_records_;
  std::bitset<1 << 16> wanted_initials_;
  std::unordered_set<std::string_view> wanted_members_{""};
  types::BtfFile kernel_;
  std::unordered_map<u32, int> copies_{{0, 0}};
  std::unique_ptr<btf, void (*)(btf*)> excerpt_{btf__new_empty(), btf__free};
};

}  // namespace

KernelTypes kernel_types_for(std::initializer_list<const btf*> objects) {
  TypeExcerpt excerpt;
  for (const btf* object : objects) excerpt.want_names_of(*object);
  return excerpt.take();
}

void store_kernel_types(const KernelTypes& types, int memory_file) {
  // ulimit -f holds for memory too. The whole is slower, but as good.
  if (rlimit limit{};
      ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= types.btf.size() &&
      ::write(memory_file, types.btf.data(), types.btf.size()) == std::ssize(types.btf)) {
    return;
  }
  const auto whole =
      rings::checked_fd(::open(types::BtfFile::kernel_path, O_RDONLY | O_CLOEXEC), "open");
  if (::dup3(whole.get(), memory_file, O_CLOEXEC) < 0) rings::throw_system_error(errno, "dup3");
}

}  // namespace addrtop
