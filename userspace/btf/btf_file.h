#pragma once

#include <linux/btf.h>

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "model/integers.h"

namespace addrtop::types {

// The entries of a BTF file, read in place. Both ways to open one throw std::system_error if it is
// missing or damaged.
class BtfFile {
 public:
  static constexpr const char* kernel_path = "/sys/kernel/btf/vmlinux";

  // The running kernel's.
  BtfFile();
  explicit BtfFile(std::string bytes);

  // Ids run from 1 up to this.
  [[nodiscard]] u32 end_id() const { return static_cast<u32>(offsets_.size()); }
  // The id 0, and any that the file lacks, is void.
  [[nodiscard]] const btf_type& operator[](u32 id) const {
    static constexpr btf_type nothing{};
    return id != 0 && id < end_id() ? *reinterpret_cast<const btf_type*>(&types_[offsets_[id]])
                                    : nothing;
  }
  [[nodiscard]] const char* name_at(u32 offset) const {
    return offset < strings_.size() ? strings_.data() + offset : "";
  }
  // Quicker than name_at() for a search, since it need not find where the entry's name ends.
  [[nodiscard]] bool has_name(const btf_type& type, std::string_view name) const {
    return type.name_off + name.size() < strings_.size() &&
           strings_[type.name_off + name.size()] == '\0' &&
           strings_.substr(type.name_off).starts_with(name);
  }

  static u32 kind_of(const btf_type& type) { return BTF_INFO_KIND(type.info); }
  // The members, parameters or variables that follow an entry of their kind.
  template <typename Part>
  static std::span<const Part> parts_of(const btf_type& type) {
    return {reinterpret_cast<const Part*>(&type + 1), BTF_INFO_VLEN(type.info)};
  }

 private:
  void copy_and_index(std::string bytes);
  void index(std::string_view bytes);

  std::shared_ptr<const void> storage_;
  std::string_view types_;
  std::string_view strings_;
  std::vector<u32> offsets_{0};  // by id
};

}  // namespace addrtop::types
