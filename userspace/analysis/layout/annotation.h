#pragma once

#include "analysis/layout/code_sites.h"

namespace addrtop {

struct AnnotatedInstruction {
  u64 address = 0;     // the binary's own, as objdump has it; else the ip
  std::string text{};  // empty where the code cannot be had
  bool follows_gap = false;
  std::string_view function{};  // the innermost of the user's, which may be inlined
  std::string_view srcline{};
  std::string source{};  // the line's text; empty where it cannot be had
  Accessed accessed{};
  AccessCounts counts{};
  double share = 0;  // of the function
};

struct AnnotatedFunction {
  std::string_view name;
  std::string binary{};  // empty for the kernel and for generated code
  Tally tally{};
  double share = 0;
  std::vector<AnnotatedInstruction> instructions{};  // by address
  double unlisted_share = 0;                         // of the function
  std::vector<std::string> notes{};                  // on what is missing, as sentences
};

struct Annotation {
  std::vector<AnnotatedFunction> functions;  // the hottest first
};

}  // namespace addrtop
