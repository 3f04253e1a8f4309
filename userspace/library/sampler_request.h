#pragma once

#include <addrtop/sampling.h>

#include "counting/scope.h"
#include "filter/filter.h"
#include "sources/source_plan.h"

namespace addrtop::library {

struct BinRange {
  u64 start;
  u64 size;
  u64 count;
  bool is_of_code;
};

// The caller's options, checked for their form.
struct SamplerRequest {
  counting::Scope scope;
  SourceRequest source;
  FilterRequest filter;
  std::optional<std::size_t> ring_size;
  std::string file;
  bool is_perf_data = false;
  addrtop_callback callback = nullptr;
  void* context = nullptr;
  std::size_t batch = 1;
  Grouping grouping;
  std::optional<BinRange> bins;
  bool finds_nodes = false;
};

SamplerRequest read_request(const addrtop_target* target, const addrtop_sampler_options* given);

}  // namespace addrtop::library
