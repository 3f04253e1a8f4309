#include "btf/btf_types.h"

namespace addrtop::types {
namespace {

using std::string_view_literals::operator""sv;

bool is_btf_qualifier(u32 kind) {
  return kind == BTF_KIND_TYPEDEF || kind == BTF_KIND_CONST || kind == BTF_KIND_VOLATILE ||
         kind == BTF_KIND_RESTRICT || kind == BTF_KIND_TYPE_TAG;
}

// struct_group() has its members twice in a union, once under a name. A folio so has its page.
bool is_twin(const Member& plain, const Member& named) {
  const std::vector<Member>& own = plain.type->members;
  const std::vector<Member>& others = named.type->members;
  return plain.kind == Member::Kind::anonymous && named.kind == Member::Kind::named &&
         plain.start == named.start && plain.end == named.end && !own.empty() && !others.empty() &&
         own[0].name == others[0].name && (!own[0].name.empty() || own.size() == others.size());
}

std::size_t hash_of_name(std::string_view name) { return std::hash<std::string_view>()(name); }

}  // namespace

BtfTypes::BtfTypes(BtfFile file) : file_(std::move(file)) {
  for (u32 id = 1; id < file_.end_id(); ++id) {
    const btf_type& entry = file_[id];
    const u32 kind = BtfFile::kind_of(entry);
    if (kind == BTF_KIND_FUNC)
      functions_.emplace_back(hash_of_name(file_.name_at(entry.name_off)), id);
    if (kind == BTF_KIND_DATASEC && file_.name_at(entry.name_off) == ".data..percpu"sv)
      read_variables(entry);
    if (kind == BTF_KIND_DECL_TAG && file_.name_at(entry.name_off) == "bpf_kfunc"sv)
      has_checked_functions_ = true;
  }
  std::ranges::sort(functions_);
}

void BtfTypes::read_variables(const btf_type& section) {
  for (const btf_var_secinfo& place : BtfFile::parts_of<btf_var_secinfo>(section)) {
    const btf_type& variable = file_[place.type];
    if (BtfFile::kind_of(variable) == BTF_KIND_VAR && place.size != 0)
      per_cpu_.push_back(
          {place.offset, place.size, file_.name_at(variable.name_off), variable.type});
  }
  std::ranges::stable_sort(per_cpu_, {}, &Variable::offset);
}

const Type* BtfTypes::function_named(std::string_view name) {
  const std::size_t hash = hash_of_name(name);
  const Type* found = nullptr;
  for (auto each = std::ranges::lower_bound(functions_, std::pair(hash, u32{0}));
       each != functions_.end() && each->first == hash; ++each) {
    const btf_type& entry = file_[each->second];
    if (file_.name_at(entry.name_off) != name) continue;
    const Type& type = read(entry.type);
    if (!type.is(Type::Kind::function) || (found != nullptr && found != &type)) return nullptr;
    found = &type;
  }
  return found;
}

std::vector<const Type*> BtfTypes::parameters_of(const Type& function) {
  std::vector<const Type*> parameters;
  for (const btf_param& parameter : BtfFile::parts_of<btf_param>(file_[ids_.at(&function)]))
    parameters.push_back(&read(parameter.type));
  return parameters;
}

const Type& BtfTypes::read_target_of(const Type& type) {
  const auto id = ids_.find(&type);
  return id != ids_.end() ? read(file_[id->second].type) : opaque_type;
}

u32 BtfTypes::without_qualifiers(u32 id, std::string_view* inner_typedef) const {
  for (int step = 0; is_btf_qualifier(BtfFile::kind_of(file_[id])); ++step, id = file_[id].type) {
    if (step == dwarf::max_depth) return 0;
    if (inner_typedef != nullptr && BtfFile::kind_of(file_[id]) == BTF_KIND_TYPEDEF)
      *inner_typedef = file_.name_at(file_[id].name_off);
  }
  return id;
}

const Type& BtfTypes::read(u32 id, int depth) {
  std::string_view typedef_name;
  id = without_qualifiers(id, &typedef_name);
  if (id == 0 || depth == dwarf::max_depth) return opaque_type;
  const auto [known, is_new] = types_.try_emplace(id);
  Type& type = known->second;
  if (!is_new) return type;

  const btf_type& entry = file_[id];
  const std::string_view name = file_.name_at(entry.name_off);
  type.language = Language::c;
  switch (BtfFile::kind_of(entry)) {
    case BTF_KIND_INT:
    case BTF_KIND_ENUM:
    case BTF_KIND_ENUM64:
      type.kind = Type::Kind::integer;
      type.size = entry.size;
      type.own_name = !name.empty() ? name : !typedef_name.empty() ? typedef_name : "(anonymous)";
      break;
    case BTF_KIND_PTR:
      type.kind = Type::Kind::pointer;
      type.size = pointer_size;
      type.target_name = file_.name_at(file_[without_qualifiers(entry.type)].name_off);
      ids_.emplace(&type, id);
      break;
    case BTF_KIND_FUNC_PROTO:
      type.kind = Type::Kind::function;
      ids_.emplace(&type, id);
      break;
    case BTF_KIND_STRUCT:
    case BTF_KIND_UNION:
      type.own_name = name.empty() ? typedef_name : name;
      read_record(entry, type, depth);
      break;
    case BTF_KIND_ARRAY: read_array(entry, type, depth); break;
    default: type.own_name = name;
  }
  return type;
}

void BtfTypes::read_array(const btf_type& entry, Type& type, int depth) {
  const auto& array = *reinterpret_cast<const btf_array*>(&entry + 1);
  const Type& element = read(array.type, depth + 1);
  if (element.size == 0) return;
  type.kind = Type::Kind::array;
  type.size = element.size * array.nelems;
  type.element = &element;
}

// Until it is whole, the type stays opaque: damaged BTF may have a record within itself.
void BtfTypes::read_record(const btf_type& entry, Type& type, int depth) {
  const auto parts = BtfFile::parts_of<btf_member>(entry);
  const bool has_bit_fields = BTF_INFO_KFLAG(entry.info) != 0;
  std::vector<Member> members;
  for (const btf_member& part : parts) {
    const Type& part_type = read(part.type, depth + 1);
    const std::string_view name = file_.name_at(part.name_off);
    const u64 first_bit = has_bit_fields ? BTF_MEMBER_BIT_OFFSET(part.offset) : part.offset;
    const u64 bits = has_bit_fields ? BTF_MEMBER_BITFIELD_SIZE(part.offset) : 0;
    Member member{name.empty() ? Member::Kind::anonymous : Member::Kind::named, name, first_bit / 8,
                  first_bit / 8 + part_type.size, &part_type};
    // The kernel also marks places with empty arrays, such as `__cacheline_group_end__tx`.
    const bool is_flexible = &part == &parts.back() && part_type.is_open() &&
                             !name.starts_with("__") &&
                             (part_type.size != 0 || part_type.is(Type::Kind::array));
    if (bits != 0) {
      member.kind = Member::Kind::bit_field;
      member.end = name.empty() ? member.start : (first_bit + bits + 7) / 8;
    } else if (is_flexible) {
      member.end = open_end;
    }
    if (member.end != member.start && (members.empty() || !is_twin(members.back(), member)))
      members.push_back(member);
  }
  type.kind = Type::Kind::record;
  type.size = entry.size;
  type.members = std::move(members);
}

}  // namespace addrtop::types
