#pragma once

#include <cstdint>

#include "support/process.h"

// Runs programs one instruction at a time, and tells their branches by their opcodes, with none of
// the product's code.
namespace test {

struct Executed {
  enum class Kind {
    other,
    condition,
    jump,
    call,
    indirect_jump,
    indirect_call,
    back,
    system_call,
    barrier
  };

  Kind kind = Kind::other;
  std::uint64_t ip = 0;
  std::uint64_t next = 0;   // what ran next; 0 after the last
  std::uint64_t after = 0;  // what follows it in memory, for a condition or a call

  [[nodiscard]] bool is_taken() const {
    return kind != Kind::other && kind != Kind::barrier &&
           (kind != Kind::condition || next != after);
  }
  [[nodiscard]] bool is_indirect() const {
    return kind == Kind::indirect_jump || kind == Kind::indirect_call || kind == Kind::back;
  }
};

struct MappedCode {
  std::uint64_t start;
  std::uint64_t end;
  std::uint64_t file_offset;
  std::string path;
  std::string build_id;  // raw bytes
};

struct SteppedRun {
  std::vector<Executed> instructions;
  std::vector<MappedCode> code;  // the program's own first
  std::string out;
};

// Through ptrace, on x86-64. With arguments, the steps begin once the program has raised SIGTRAP.
SteppedRun step_x86(const std::string& program, const Arguments& arguments = {});
// Through QEMU, for a static program.
SteppedRun step_arm64(const std::string& program);

}  // namespace test
