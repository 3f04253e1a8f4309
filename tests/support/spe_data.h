#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// Writes made-up Arm SPE data, and perf.data files around it, with none of the product's code.
namespace test {

constexpr std::uint64_t neoverse_n1 = 0x413fd0c1;
constexpr std::uint64_t ampere_one = 0xc00fac40;
constexpr std::uint64_t unknown_core = 0x480fd010;
constexpr std::uint64_t spe_period = 4096;
constexpr std::uint32_t no_id = ~std::uint32_t{0};

// A 25 MHz counter, with a multiplier large enough to overflow 64 bits.
constexpr std::uint32_t spe_mult = 2'684'354'561;
constexpr std::uint32_t spe_shift = 26;
constexpr std::uint64_t spe_zero = 1'000'000;
constexpr std::uint64_t first_tick = std::uint64_t{1} << 40;
std::uint64_t ns_of_tick(std::uint64_t tick);

struct SpeRecord {
  enum class Kind { load, store, branch, other };

  Kind kind = Kind::load;
  std::uint64_t ip = 0x401000;
  std::uint64_t addr = 0x10000;
  std::uint8_t tag = 0;
  std::uint16_t latency = 10;
  std::uint16_t issue_latency = 3;
  std::uint16_t translation_latency = 1;
  std::uint64_t physical = 0x8000'0000;
  std::uint16_t events = 0x16;
  std::uint8_t subclass = 0;
  std::optional<std::uint8_t> source{};
  std::optional<std::uint32_t> context{};
  std::optional<std::uint64_t> tick{};
  unsigned padding = 0;
  bool has_vendor_packets = false;

  [[nodiscard]] bool is_access() const { return kind == Kind::load || kind == Kind::store; }
  [[nodiscard]] std::string bytes() const;
};

// Always the same ones. They are 10 ticks apart, and have no context packets.
std::vector<SpeRecord> varied_spe_records(std::size_t count);
std::string spe_bytes(const std::vector<SpeRecord>& records);

class SpeFile {
 public:
  // One MIDR gives the first layout of the header and a CPUID feature. Several, one for each CPU,
  // give the second. `buffers` is how often the event was opened.
  explicit SpeFile(std::vector<std::uint64_t> midrs = {neoverse_n1}, std::uint64_t buffers = 1);

  SpeFile& short_counter(std::uint64_t recent_tick, std::uint64_t mask);
  SpeFile& comm(std::uint64_t time, std::uint32_t pid, std::uint32_t tid, const std::string& name);
  // Any record of the kernel's, with the ids after its body.
  SpeFile& side(std::uint32_t type, std::uint16_t misc, const std::string& body, std::uint64_t time,
                std::uint32_t cpu = 0, std::uint32_t pid = 0, std::uint32_t tid = 0);
  // Goes on where the buffer's last chunk ended.
  SpeFile& chunk(const std::string& bytes, std::uint32_t cpu = 0, std::uint32_t tid = no_id);
  SpeFile& end_round();

  [[nodiscard]] std::string file() const;
  [[nodiscard]] std::string pipe() const;

 private:
  [[nodiscard]] std::string ids() const;
  [[nodiscard]] std::string cpu_id() const;

  std::vector<std::uint64_t> midrs_;
  std::vector<std::uint64_t> positions_;
  std::string records_;
};

}  // namespace test
