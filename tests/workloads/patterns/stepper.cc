// Checks recipes against a running process: stepper PID WINDOWS STEPS.
//
// It single-steps a running thread. What each step accessed comes from objdump's text for the
// instruction and the registers before it. What addrtop would say comes from the registers after
// it. For each instruction that addrtop named it prints: ip, recovery, steps right, steps wrong.
#include <elf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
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

#if defined(__aarch64__)
#include "arm64_steps.h"
#else
#include "x86_steps.h"
#endif

namespace {

using addrtop::u32;
using namespace steps;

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
    const std::string command =
        fmt::format("objdump -D -z -b binary {} --no-show-raw-insn --adjust-vma={:#x} code.bin",
                    objdump_flags, ip);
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
      iovec newest{trail.data(), sizeof(Registers)};
      require(::ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &newest) == 0, "ptrace");
      if (step >= 2) check(trail);
      if (may_wait(disassembly_.at(ip_of(trail[0])), trail[0])) break;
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
    describe(r, machine);
    machine.registers[AT_REGISTER_IP] = ip_of(r);
    for (u64 i = 0; i < AT_CODE_WORDS; ++i)
      machine.code[i] = memory_.read(at_code_start(ip_of(r)) + 8 * i).value_or(0);
    at_recipe& recipe = recipes_[ip_of(r)];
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
    sample.ip = ip_of(r);
    at_follow_recipe(&recipe, &machine, &sample);
    return sample;
  }

  void check(const std::array<Registers, 3>& trail) {
    const addrtop::Sample sample = sample_at(trail[0]);
    if (!addrtop::has(sample, AT_HAS_ADDR)) return;
    const auto is_access_of = [&](const Registers& before) {
      return sample.ip == ip_of(before) &&
             std::ranges::count(accesses_of(disassembly_.at(ip_of(before)), before), sample.addr) !=
                 0;
    };
    const bool is_repeating = disassembly_.at(ip_of(trail[0])).starts_with("rep");
    const bool last_was_jump = is_jump(disassembly_.at(ip_of(trail[1])));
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
