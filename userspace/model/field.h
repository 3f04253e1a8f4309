#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace addrtop {

// What can be asked of a sample: the keys of `--by` and the columns of `--fields`. Each has a row
// in model/field_table.cc.
enum class Field {
  addr,
  line,
  page,
  bucket,
  pagesize,
  mapping,
  object,
  field,
  type,
  member,
  untyped,
  ip,
  function,
  srcline,
  caller,
  region,
  rank,
  pid,
  tid,
  comm,
  thread,
  cgroup,
  cpu,
  node,
  op,
  level,
  fault,
  recovery,
  time,
  // Columns only.
  latency,
  period,
  width,
  data_src,
  snoop,
  tlb,
  locked,
  kernel,
  event,
  phys_addr,
  instruction_latency,
  issue_latency,
  translation_latency,
  transaction,
  registers,
  branches,
  callchain,
};

using Fields = std::vector<Field>;

std::string_view name_of(Field field);
std::string join_names(std::span<const Field> fields);

// The two parsers take a comma-separated list, and throw a usage error that lists the choices.
Fields parse_keys(std::string_view list);
Fields parse_columns(std::string_view list);

bool contains(std::span<const Field> fields, Field field);
// Whether the field is an address, which means something only within its process.
bool is_address(Field field);
// Whether the field is a name that depends on what the process looked like at the sample's time.
bool is_named(Field field);
// Whether the field follows from the data's address, or from the instruction's.
bool names_data(Field field);
bool names_code(Field field);
// Whether the field is one of those of the code that tell the type which the instruction accesses.
bool names_access(Field field);
// Whether the field is a name whose changes the kernel's table cannot see, so that userspace must
// count by it. Types are counted in the kernel all the same; see ReplacedCode.
bool changes_unseen(Field field);

}  // namespace addrtop
