#pragma once

#include <optional>
#include <vector>

#include "bpf/allocs.h"
#include "model/integers.h"
#include "rings/unique_fd.h"

namespace addrtop::allocs {

struct Probe {
  enum class Place { after_return, return_instruction, entry };

  Place place;
  u64 file_offset;
  at_alloc_form form;
  bool is_hot = false;  // on malloc, free, or the plain new and delete
};

// A program or library that has its own malloc and free.
struct Allocator {
  rings::UniqueFd file;
  // The probes, in an order of attaching under which no block is named before its end can be seen.
  // All that share a place are together.
  std::vector<Probe> probes;
};

std::optional<Allocator> find_allocator(rings::UniqueFd file);

}  // namespace addrtop::allocs
