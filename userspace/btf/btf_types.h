#pragma once

#include <unordered_map>

#include "btf/btf_file.h"
#include "types/type_store.h"

namespace addrtop::types {

// Turns BTF's types into ours, each when it is first needed.
class BtfTypes final : public TypeStore {
 public:
  struct Variable {
    u64 offset;  // in its section
    u64 size;
    std::string_view name;
    u32 type;
  };

  explicit BtfTypes(BtfFile file);

  const Type& read(u32 id, int depth = 0);
  // Null for an unknown name, and for one that several functions of different types have.
  const Type* function_named(std::string_view name);
  // The types of a function's parameters.
  std::vector<const Type*> parameters_of(const Type& function);
  // They are sorted, and the only variables that a kernel's BTF has.
  [[nodiscard]] std::span<const Variable> per_cpu_variables() const { return per_cpu_; }
  // Whether pahole has left out each function whose namesakes have other types, or whose parameters
  // the compiler has moved to other registers. It does since it tags the kfuncs.
  [[nodiscard]] bool has_checked_functions() const { return has_checked_functions_; }

 private:
  const Type& read_target_of(const Type& type) override;
  [[nodiscard]] u32 without_qualifiers(u32 id, std::string_view* inner_typedef = nullptr) const;
  void read_variables(const btf_type& section);
  void read_array(const btf_type& entry, Type& type, int depth);
  void read_record(const btf_type& entry, Type& type, int depth);

  BtfFile file_;
  std::unordered_map<u32, Type> types_;
  std::unordered_map<const Type*, u32> ids_;            // of pointers and functions
  std::vector<std::pair<std::size_t, u32>> functions_;  // their ids, sorted by a hash of the name
  std::vector<Variable> per_cpu_;
  bool has_checked_functions_ = false;
};

}  // namespace addrtop::types
