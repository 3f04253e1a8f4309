#pragma once

#include <memory>
#include <optional>
#include <span>

#include "model/field.h"
#include "model/name_pool.h"
#include "model/process_event.h"
#include "model/sample.h"
#include "model/untyped.h"

namespace addrtop {

class BinaryNames;

// One stack frame at a code address, real or inlined. Names are ids in the NamePool.
struct Frame {
  std::optional<u32> function;
  std::optional<u32> file;  // the source's path
  u32 line = 0;
  bool lacks_symbol = false;  // so `function` is a file or a mapping, with an offset
};

// What a sample's instruction accesses. Names are ids in the NamePool.
struct AccessName {
  std::optional<u32> type{};
  std::optional<u32> member{};       // without DWARF, the offset from the base register
  std::optional<Untyped> untyped{};  // set exactly where there is no type
};

// An instruction's place in a binary, which can be looked into after its process has gone.
struct PlaceInBinary {
  std::shared_ptr<BinaryNames> binary;  // null for the kernel, generated code and unknown addresses
  u64 file_offset = 0;
};

// Gives the names that take symbol tables, for one process table and as of its time.
class Namer {
 public:
  virtual ~Namer() = default;

  // Hears of an event after the table has applied it.
  virtual void on_process_event(const ProcessEvent& event) = 0;
  // The id of a sample's name, for the fields of names_data() and names_code().
  virtual std::optional<u32> name(Field field, const Sample& sample) = 0;
  virtual AccessName access_of(const Sample& sample) = 0;
  virtual PlaceInBinary place_in_binary(u32 pid, u64 ip) = 0;
  // The frames at `ip`, inlined functions first; none for an unknown address. Valid until the next
  // call. For a return address, pass the address before it.
  virtual std::span<const Frame> frames(u32 pid, u64 ip) = 0;
  // Lets go of what no process needs any more, and lists the ids that it still holds. Whatever it
  // remembers only for one generation of the table is left out.
  virtual void list_names(UsedNames& used) = 0;
};

}  // namespace addrtop
