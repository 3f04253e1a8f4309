#pragma once

#include "bpf/table.h"
#include "model/field.h"
#include "model/integers.h"

namespace addrtop {

constexpr u64 page_key_size = 4096;

// The keys of `--by`, with the sizes that some of them need.
struct Grouping {
  Fields keys;
  u64 line_size = 64;
  u64 bucket_size = u64{2} << 20;
  u64 interval = ns_per_second;

  [[nodiscard]] bool has(Field key) const { return contains(keys, key); }
  [[nodiscard]] bool needs_names() const;
  [[nodiscard]] bool needs_types() const;
  [[nodiscard]] bool is_per_process() const;
  // Whether each row lies within one page.
  [[nodiscard]] bool fixes_page() const;
  // Whether rows also tell their instructions, members and cache lines, as the default keys' do.
  [[nodiscard]] bool has_details() const {
    return has(Field::object) && has(Field::function) && !is_per_process();
  }

  // The settings under which a table keeps what these keys need.
  [[nodiscard]] at_grouping table_settings(u32 slots) const;

  // Whether rows stored under this grouping still tell `field`, at the sizes of `asked`.
  [[nodiscard]] bool can_answer(Field field, const Grouping& asked) const;

  // How many bytes share one value of an address key; 0 for other fields.
  [[nodiscard]] u64 granule(Field field) const;

 private:
  [[nodiscard]] u64 finest_granule() const;
};

}  // namespace addrtop
