#pragma once

#include <linux/bpf.h>

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "model/integers.h"

// Makes a BPF program for one run's settings out of the one that serves all. The kernel's verifier
// finds the same dead branches, but it studies all the code first, and it keeps the loads of the
// settings and the arithmetic on them.
namespace addrtop {

// The bytes of the maps that nobody can write, by the descriptors with which a program names them.
using ConstantMaps = std::map<int, std::vector<u8>>;

struct TailoredProgram {
  std::vector<bpf_insn> code;
  // For each old instruction, the index of what it has become, or of the next that is left.
  std::vector<u32> places;
};

// `code` is a linked program with its functions. Nothing if it has a kind of jump that is not known
// here.
std::optional<TailoredProgram> tailor(std::span<const bpf_insn> code,
                                      const ConstantMaps& constants);

}  // namespace addrtop
