// Checks recipes against a running x86-64 process: stepper PID WINDOWS STEPS.
//
// It single-steps a running thread. What each step accessed comes from objdump's text for the
// instruction and the registers before it. What addrtop would say comes from the registers after
// it. For each instruction that addrtop named it prints: ip, recovery, steps right, steps wrong.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>

#include "decode/recipe_writer.h"
#include "model/vocabulary.h"
#include "rings/unique_fd.h"
#include "system/procfs.h"

namespace {

using addrtop::u32;
using addrtop::u64;
using Registers = user_regs_struct;

void require(bool condition, const char* what) {
  if (!condition) throw std::system_error(errno, std::generic_category(), what);
}

class Memory {
 public:
  explicit Memory(pid_t pid)
      : file_(::open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDONLY | O_CLOEXEC)) {}

  [[nodiscard]] std::optional<u64> read(u64 address, std::size_t width = sizeof(u64)) const {
    u64 value = 0;
    if (::pread(file_.get(), &value, width, static_cast<off_t>(address)) !=
        static_cast<ssize_t>(width))
      return {};
    return value;
  }

 private:
  addrtop::rings::UniqueFd file_;
};

// The instructions' text, from wherever the thread has really been.
class Disassembly {
 public:
  explicit Disassembly(const Memory& memory) : memory_(memory) {}

  const std::string& at(u64 ip) {
    const auto known = lines_.find(ip);
    if (known == lines_.end() || known->second.code != code_at(ip)) read_from(ip);
    return lines_.at(ip).text;
  }

 private:
  struct Line {
    std::array<u64, 2> code;  // a JIT may replace it
    std::string text;
  };

  [[nodiscard]] std::array<u64, 2> code_at(u64 ip) const { return {peek(ip), peek(ip + 8)}; }
  [[nodiscard]] u64 peek(u64 address) const { return memory_.read(address).value_or(0); }

  void read_from(u64 ip) {
    constexpr u64 size = 2048;
    constexpr u64 longest_instruction = 15;
    std::ofstream file("code.bin", std::ios::binary);
    for (u64 offset = 0; offset < size; offset += sizeof(u64)) {
      const u64 word = peek(ip + offset);
      file.write(reinterpret_cast<const char*>(&word), sizeof word);
    }
    file.close();
    const std::string command = fmt::format(
        "objdump -D -z -b binary -m i386:x86-64 -M intel --no-show-raw-insn --adjust-vma={:#x} "
        "code.bin",
        ip);
    // NOLINTNEXTLINE(bugprone-command-processor): only a number goes into the command
    const std::unique_ptr<FILE, int (*)(FILE*)> text(::popen(command.c_str(), "r"), ::pclose);
    require(text != nullptr, "objdump");
    for (std::array<char, 256> buffer{}; std::fgets(buffer.data(), buffer.size(), text.get());) {
      const std::string line = buffer.data();
      const std::size_t colon = line.find(":\t");
      if (colon == std::string::npos) continue;
      const u64 address = std::stoul(line, nullptr, 16);
      if (address + longest_instruction < ip + size)
        lines_[address] = {code_at(address), line.substr(colon + 2)};
    }
  }

  const Memory& memory_;
  std::map<u64, Line> lines_;
};

// Of a term such as "rbx", "r8d*4" or "0x10". Clears bits of `mask` for a 32-bit register.
u64 value_of_term(const std::string& term, const Registers& r, u64& mask) {
  if (term.starts_with("0x")) return std::stoul(term, nullptr, 16);
  const std::size_t star = term.find('*');
  std::string name = term.substr(0, star);
  if (name[0] == 'e' || name.back() == 'd') {
    mask = 0xffffffff;
    if (name[0] != 'e') name.pop_back();
    name[0] = 'r';
  }
  const std::map<std::string, u64> values{
      {"rax", r.rax}, {"rbx", r.rbx}, {"rcx", r.rcx}, {"rdx", r.rdx},
      {"rsi", r.rsi}, {"rdi", r.rdi}, {"rbp", r.rbp}, {"rsp", r.rsp},
      {"r8", r.r8},   {"r9", r.r9},   {"r10", r.r10}, {"r11", r.r11},
      {"r12", r.r12}, {"r13", r.r13}, {"r14", r.r14}, {"r15", r.r15}};
  const auto found = values.find(name);
  if (found == values.end()) return 0;
  return found->second * (star == std::string::npos ? 1 : std::stoul(term.substr(star + 1)));
}

u64 value_of_sum(const std::string& sum, const Registers& registers) {
  u64 total = 0;
  u64 mask = ~u64{0};
  for (std::size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
    end = sum.find_first_of("+-", start);
    const u64 value = value_of_term(sum.substr(start, end - start), registers, mask);
    total += start != 0 && sum[start - 1] == '-' ? -value : value;
  }
  return total & mask;
}

// The addresses that the instruction is about to access.
std::vector<u64> accesses_of(const std::string& text, Registers registers) {
  const auto has = [&text](const char* part) { return text.find(part) != std::string::npos; };
  if (text.starts_with("lea ") || has("nop") || (text.starts_with("rep") && registers.rcx == 0))
    return {};
  if (text.starts_with("leave")) return {registers.rbp};
  std::vector<u64> found;
  if (text.starts_with("push")) found.push_back(registers.rsp - 8);
  if (text.starts_with("pop ")) found.push_back(std::exchange(registers.rsp, registers.rsp + 8));
  const u64 segment = has("fs:") ? registers.fs_base : 0;
  if (has("[rip")) {
    found.push_back(std::stoul(text.substr(text.find('#') + 1), nullptr, 16));
  } else if (has("s:0x")) {
    found.push_back(segment + std::stoul(text.substr(text.find("s:0x") + 2), nullptr, 16));
  } else {
    for (std::size_t open = 0; (open = text.find('[', open + 1)) != std::string::npos;) {
      const std::string sum = text.substr(open + 1, text.find(']', open) - open - 1);
      found.push_back(segment + value_of_sum(sum, registers));
    }
  }
  return found;
}

class Stepper {
 public:
  explicit Stepper(pid_t pid) : pid_(pid), memory_(pid) {}

  // From wherever the thread is now. Then it runs on.
  void check_window(u64 steps) {
    const pid_t thread = choose_thread();
    if (::ptrace(PTRACE_SEIZE, thread, 0, 0) != 0) return require(thread != pid_, "ptrace");
    int signal = stop_with(PTRACE_INTERRUPT, thread);
    addrtop::snapshot_process(static_cast<u32>(pid_),
                              [this](const auto& event) { processes_.apply(event); });
    std::array<Registers, 3> trail{};  // the newest first
    // Any other signal is the runtime's own, and is passed on.
    for (u64 step = 0; step < steps && signal == SIGTRAP; ++step) {
      std::shift_right(trail.begin(), trail.end(), 1);
      require(::ptrace(PTRACE_GETREGS, thread, 0, trail.data()) == 0, "ptrace");
      if (step >= 2) check(trail);
      // A system call could wait for ever, and so could one that the kernel is to restart.
      const bool restarts = trail[0].orig_rax >> 63 == 0 && trail[0].rax >> 63 != 0;
      if (restarts || disassembly_.at(trail[0].rip).starts_with("syscall")) break;
      signal = stop_with(PTRACE_SINGLESTEP, thread);
    }
    if (signal == 0) return require(thread != pid_, "the process has ended");
    require(::ptrace(PTRACE_DETACH, thread, 0, signal == SIGTRAP ? 0 : signal) == 0, "ptrace");
  }

  void print() const {
    for (const auto& [key, tally] : tallies_)
      fmt::print("{:#x} {} {} {}\n", key.first, key.second, tally.first, tally.second);
  }

 private:
  // The running threads take turns.
  pid_t choose_thread() {
    std::vector<pid_t> running;
    for (const auto& task :
         std::filesystem::directory_iterator(fmt::format("/proc/{}/task", pid_))) {
      std::string status;
      std::getline(std::ifstream(task.path() / "stat"), status);
      if (status.find(") R ") != std::string::npos) running.push_back(std::stoi(status));
    }
    return running.empty() ? pid_ : running[turn_++ % running.size()];
  }

  // Returns the signal with which the thread has stopped, or 0 if it has ended.
  static int stop_with(__ptrace_request request, pid_t thread) {
    int status = 0;
    require(::ptrace(request, thread, 0, 0) == 0 && ::waitpid(thread, &status, __WALL) == thread,
            "ptrace");
    return WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
  }

  addrtop::Sample sample_at(const Registers& r) {
    at_machine machine{};
    std::ranges::copy(std::array{r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp},
                      machine.registers);
    std::ranges::copy(std::array{r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15},
                      &machine.registers[16]);
    machine.registers[AT_REGISTER_IP] = r.rip;
    machine.registers[AT_REGISTER_FS] = r.fs_base;
    machine.conditions = at_x86_conditions(r.eflags, r.rcx);
    for (u64 i = 0; i < AT_CODE_WORDS; ++i)
      machine.code[i] = memory_.read(at_code_start(r.rip) + 8 * i).value_or(0);
    at_recipe& recipe = recipes_[r.rip];
    if (!std::ranges::equal(recipe.code, machine.code)) {
      std::ranges::copy(machine.code, recipe.code);
      recipe.ways = writer_.ways_for(static_cast<u32>(pid_), machine, true);
    }
    machine.has_reread = 1;
    at_make_cut(&recipe.ways.cut, &machine);
    for (int i = AT_MOST_REREADS - 1; i >= 0; --i) {
      const std::size_t width = recipe.ways.reread_widths[i];
      if (width == 0) continue;
      const auto value = memory_.read(at_address_of(&recipe.ways.rereads[i], 0, &machine), width);
      if (!value) machine.has_reread = 0;
      machine.registers[AT_REGISTER_REREAD + i] = value.value_or(0);
    }
    addrtop::Sample sample{};
    sample.ip = r.rip;
    at_follow_recipe(&recipe, &machine, &sample);
    return sample;
  }

  void check(const std::array<Registers, 3>& trail) {
    const addrtop::Sample sample = sample_at(trail[0]);
    if (!addrtop::has(sample, AT_HAS_ADDR)) return;
    const auto is_access_of = [&](const Registers& before) {
      return sample.ip == before.rip &&
             std::ranges::count(accesses_of(disassembly_.at(before.rip), before), sample.addr) != 0;
    };
    const bool is_repeating = disassembly_.at(trail[0].rip).starts_with("rep");
    const bool last_was_jump = disassembly_.at(trail[1].rip).starts_with('j');
    const bool is_right = (is_repeating && is_access_of(trail[0])) || is_access_of(trail[1]) ||
                          (last_was_jump && is_access_of(trail[2]));
    auto& tally = tallies_[{sample.ip, addrtop::word_for(addrtop::recovery_words,
                                                         addrtop::bit(at_recovery_of(&sample)))}];
    ++(is_right ? tally.first : tally.second);
  }

  pid_t pid_;
  std::size_t turn_ = 0;
  Memory memory_;
  Disassembly disassembly_{memory_};
  addrtop::NamePool names_;
  addrtop::ProcessTable processes_{names_};
  addrtop::decode::RecipeWriter writer_{processes_};
  std::map<u64, at_recipe> recipes_;
  std::map<std::pair<u64, std::string_view>, std::pair<u64, u64>> tallies_;
};

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 4) throw std::invalid_argument("usage: stepper PID WINDOWS STEPS");
    Stepper stepper(std::stoi(argv[1]));
    for (u64 window = std::stoul(argv[2]); window > 0; --window) {
      stepper.check_window(std::stoul(argv[3]));
      ::usleep(1000);
    }
    stepper.print();
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "stepper: {}\n", error.what());
    return 1;
  }
}
