#pragma once

#include "bpf/recipe.h"
#include "capture/capture.h"

namespace addrtop {

class Sideband;

// A stage that finishes the timer samples which come with registers in place of an address. On the
// bpf path those are the samples without a recipe: the stage writes one to `kernel_recipes`, and
// applies the kernel's part of `filter`. On the mmap path `kernel_recipes` is empty. If the capture
// `holds_events`, mappings are known only up to the time of its checkpoints. `sideband` reads the
// kernel's code, and hears of the addresses that are found in the kernel.
std::unique_ptr<CaptureStage> make_address_recovery(std::span<at_recipe_set> kernel_recipes,
                                                    Sideband& sideband, const Filter& filter,
                                                    const ExtraState& extra, bool holds_events,
                                                    Sink& next);

}  // namespace addrtop
