#pragma once

#include <optional>
#include <span>

#include "model/field.h"
#include "model/process_event.h"
#include "model/sample.h"

namespace addrtop {

// One level of the code at an address. Names are ids in the pool.
struct Frame {
  std::optional<u32> function;
  std::optional<u32> file;  // the source's path
  u32 line = 0;
};

// Gives the names that take symbol tables, for one process table and as of its time.
class Namer {
 public:
  virtual ~Namer() = default;

  // After the table has applied it.
  virtual void on_process_event(const ProcessEvent& event) = 0;
  // For the fields of names_data() and names_code().
  virtual std::optional<u32> name(Field field, const Sample& sample) = 0;
  // Inlined functions first, the real one last; none for an unknown address. Valid until the next
  // call. For a return address, pass the address before it.
  virtual std::span<const Frame> frames(u32 pid, u64 ip) = 0;
};

}  // namespace addrtop
