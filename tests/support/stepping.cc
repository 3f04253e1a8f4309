#include "support/stepping.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <sstream>
#include <stdexcept>

namespace test {
namespace {

using InstructionKind = Executed::Kind;

// The note has a name of 4 bytes, an id of 20 and the type 3.
std::string build_id_in(const std::string& path) {
  const std::string file = read_file(path);
  const std::string note("\4\0\0\0\24\0\0\0\3\0\0\0GNU\0", 16);
  return file.substr(file.find(note) + note.size(), 20);
}

std::vector<MappedCode> code_mapped_by(pid_t pid) {
  std::vector<MappedCode> code;
  for (const std::string& line : split(read_file("/proc/" + std::to_string(pid) + "/maps"), '\n')) {
    std::istringstream words(line);
    MappedCode mapped{};
    std::string rights;
    std::string skipped;
    char dash = 0;
    words >> std::hex >> mapped.start >> dash >> mapped.end >> rights >> mapped.file_offset >>
        skipped >> skipped >> mapped.path;
    if (rights.find('x') == std::string::npos || !mapped.path.starts_with('/')) continue;
    mapped.build_id = build_id_in(mapped.path);
    code.push_back(mapped);
  }
  return code;
}

Executed classify_x86(std::uint64_t ip, const std::array<std::uint8_t, 16>& bytes) {
  const std::string_view prefixes = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf2\xf3";
  std::size_t at = 0;
  while (at < 13 && (prefixes.find(static_cast<char>(bytes.at(at))) != std::string_view::npos ||
                     bytes.at(at) >> 4 == 4))
    ++at;
  const std::uint8_t first = bytes.at(at);
  const std::uint8_t second = bytes.at(at + 1);
  if (first >> 4 == 7 || first >> 2 == 0xe0 >> 2)
    return {InstructionKind::condition, ip, 0, ip + at + 2};
  if (first == 0x0f && second >> 4 == 8) return {InstructionKind::condition, ip, 0, ip + at + 6};
  if (first == 0x0f && second == 5) return {InstructionKind::system_call, ip};
  if (first == 0xe8) return {InstructionKind::call, ip};
  if (first == 0xe9 || first == 0xeb) return {InstructionKind::jump, ip};
  if (first == 0xc2 || first == 0xc3) return {InstructionKind::back, ip};
  if (first == 0xff && (second >> 3 & 7) == 2) return {InstructionKind::indirect_call, ip};
  if (first == 0xff && (second >> 3 & 7) == 4) return {InstructionKind::indirect_jump, ip};
  return {InstructionKind::other, ip};
}

InstructionKind classify_arm64(std::uint32_t word) {
  if (word >> 26 == 0x05) return InstructionKind::jump;
  if (word >> 26 == 0x25) return InstructionKind::call;
  if (word >> 24 == 0x54 || (word >> 26 & 0x1f) == 0x0d) return InstructionKind::condition;
  if (word >> 25 == 0x6b) return InstructionKind::indirect_jump;
  if ((word & 0xffe0001f) == 0xd4000001) return InstructionKind::system_call;
  return (word & 0xfffff0ff) == 0xd50330df ? InstructionKind::barrier : InstructionKind::other;
}

// The instruction pointer and the stack pointer.
std::pair<std::uint64_t, std::uint64_t> pointers_of(pid_t pid) {
  constexpr std::size_t rip = 16;
  constexpr std::size_t rsp = 19;
  const auto peek = [pid](std::size_t index) {
    return static_cast<std::uint64_t>(
        ::ptrace(PTRACE_PEEKUSER, pid, index * sizeof(long), nullptr));
  };
  return {peek(rip), peek(rsp)};
}

// The vDSO has no file, and from glibc 2.41 on every program calls it. Above the stack pointer of a
// new program lie its arguments, its environment, and then the entry that tells of the vDSO.
void hide_vdso(pid_t pid) {
  const auto word_at = [pid](std::uint64_t address) {
    return ::ptrace(PTRACE_PEEKDATA, pid, address, nullptr);
  };
  std::uint64_t place = pointers_of(pid).second + sizeof(long);
  for (int lists = 2; lists != 0; place += sizeof(long)) lists -= word_at(place) == 0 ? 1 : 0;
  for (; word_at(place) != AT_NULL; place += 2 * sizeof(long)) {
    if (word_at(place) == AT_SYSINFO_EHDR) ::ptrace(PTRACE_POKEDATA, pid, place, long{AT_IGNORE});
  }
}

pid_t start_traced(const std::string& program, const Arguments& arguments) {
  std::vector<const char*> pointers{program.c_str()};
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());
  pointers.push_back(nullptr);
  const pid_t pid = ::fork();
  if (pid != 0) return pid;
  ::dup2(::creat("stepped.out", 0600), STDOUT_FILENO);
  ::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
  ::execve(program.c_str(), const_cast<char* const*>(pointers.data()),
           const_cast<char* const*>(&pointers.back()));
  ::_exit(127);
}

}  // namespace

SteppedRun step_x86(const std::string& program, const Arguments& arguments) {
  const pid_t pid = start_traced(program, arguments);
  int status = 0;
  const auto stops_after = [&](__ptrace_request request) {
    ::ptrace(request, pid, nullptr, nullptr);
    return ::waitpid(pid, &status, 0) == pid && WIFSTOPPED(status);
  };
  ::waitpid(pid, &status, 0);
  if (WIFSTOPPED(status)) hide_vdso(pid);
  if (!WIFSTOPPED(status) || (!arguments.empty() && !stops_after(PTRACE_CONT)))
    throw std::runtime_error("cannot trace " + program);

  SteppedRun stepped;
  const int memory =
      ::open(("/proc/" + std::to_string(pid) + "/mem").c_str(), O_RDONLY | O_CLOEXEC);
  const auto read_at = [memory](std::uint64_t address, auto& value) {
    return ::pread(memory, &value, sizeof value, static_cast<off_t>(address)) > 0;
  };
  do {
    const auto [ip, sp] = pointers_of(pid);
    if (!stepped.instructions.empty()) {
      Executed& last = stepped.instructions.back();
      // A string instruction stops after each round.
      if (last.ip == ip && last.kind == InstructionKind::other) continue;
      last.next = ip;
      if (last.kind == InstructionKind::call || last.kind == InstructionKind::indirect_call)
        read_at(sp, last.after);
    }
    std::array<std::uint8_t, 16> bytes{};
    read_at(ip, bytes);
    stepped.instructions.push_back(classify_x86(ip, bytes));
    // The last instruction is such a call too, after which the mappings are gone.
    if (stepped.instructions.back().kind == InstructionKind::system_call)
      stepped.code = code_mapped_by(pid);
  } while (stops_after(PTRACE_SINGLESTEP));
  ::close(memory);
  if (status != 0) throw std::runtime_error(program + " failed while it was stepped through");
  stepped.out = read_file("stepped.out");
  return stepped;
}

SteppedRun step_arm64(const std::string& program) {
  constexpr std::uint64_t base = 0x400000;
  // The first variable is the older name of the second.
  const Finished finished =
      run({"env", "QEMU_SINGLESTEP=1", "QEMU_ONE_INSN_PER_TB=1", "qemu-aarch64", "-cpu",
           "cortex-a57", "-d", "exec,nochain", "-D", "stepped.log", program});
  if (finished.status != 0) throw std::runtime_error(finished.err);
  const std::string file = read_file(program);
  SteppedRun stepped{
      {}, {{base, base + file.size(), 0, program, build_id_in(program)}}, finished.out};
  // As in "Trace 0: 0x7f0c00000100 [00000000/0000000000400580/00000001/00000201] _start".
  for (const std::string& line : split(read_file("stepped.log"), '\n')) {
    if (!line.starts_with("Trace ")) continue;
    const std::uint64_t ip = std::stoull(line.substr(line.find('/') + 1), nullptr, 16);
    std::uint32_t word = 0;
    std::memcpy(&word, &file.at(ip - base), sizeof word);
    if (!stepped.instructions.empty()) stepped.instructions.back().next = ip;
    stepped.instructions.push_back({classify_arm64(word), ip, 0, ip + 4});
  }
  return stepped;
}

}  // namespace test
