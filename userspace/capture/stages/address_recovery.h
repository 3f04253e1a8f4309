#pragma once

#include "bpf/recipe.h"
#include "capture/capture.h"

namespace addrtop {

// Finishes the timer samples of `raw` that come with registers in place of an address. On the bpf
// path these are the ones without a recipe: it then writes one to `kernel_recipes`, which `raw`
// owns, and applies the kernel's part of `filter`. On the mmap path `kernel_recipes` is empty.
// If `raw` `holds_events`, mappings are known only up to its checkpoints' time.
std::unique_ptr<Capture> with_recovered_addresses(std::unique_ptr<Capture> raw,
                                                  std::span<at_recipe_set> kernel_recipes,
                                                  const Filter& filter, const ExtraState& extra,
                                                  bool holds_events = false);

}  // namespace addrtop
