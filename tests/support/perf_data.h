#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <string>
#include <vector>

// Writes perf.data files from the kernel's header alone, with none of the product's code.
namespace test {

// A 0 in addr or weight is absent.
struct Access {
  std::uint64_t time = 0;
  std::uint32_t pid = 100;
  std::uint32_t tid = 100;
  std::uint32_t cpu = 0;
  std::uint64_t ip = 0x401000;
  std::uint64_t addr = 0;
  std::uint64_t weight = 0;
  std::uint64_t data_src = PERF_MEM_S(OP, NA) | PERF_MEM_S(LVL, NA) | PERF_MEM_S(SNOOP, NA) |
                           PERF_MEM_S(LOCK, NA) | PERF_MEM_S(TLB, NA);
  std::uint64_t period = 1;
  std::vector<std::uint64_t> chain{};  // with perf's context markers
  bool is_exact = false;               // the driver's mark on the ip
};

template <typename... Values>
std::string bytes_of(const Values&... values) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  return bytes;
}

inline std::string in_words(std::string bytes) {
  bytes.resize((bytes.size() + 7) / 8 * 8);
  return bytes;
}

inline std::string with_header(std::uint32_t type, std::uint16_t misc, const std::string& body) {
  return bytes_of(type, misc, static_cast<std::uint16_t>(8 + body.size())) + body;
}

class PerfData {
 public:
  // It has two events. The second has call chains and so another layout.
  explicit PerfData(std::uint32_t attr_size = PERF_ATTR_SIZE_VER7) : attr_size_(attr_size) {}

  PerfData& sample(const Access& access);
  PerfData& comm(std::uint64_t time, std::uint32_t pid, std::uint32_t tid, const std::string& name,
                 bool exec = false);
  PerfData& mapping(std::uint64_t time, std::uint32_t pid, std::uint64_t start,
                    std::uint64_t length, const std::string& path);
  PerfData& fork(std::uint64_t time, std::uint32_t parent, std::uint32_t child);
  PerfData& lost(std::uint64_t count);
  PerfData& lost_samples(std::uint64_t time, std::uint64_t count, std::uint16_t misc = 0);
  PerfData& end_round();
  // Packs the records so far into records of `type`, with `piece` bytes of one zstd stream each.
  PerfData& compress(std::uint32_t type, std::size_t piece);

  [[nodiscard]] std::string file() const;
  [[nodiscard]] std::string pipe() const;

 private:
  PerfData& add(std::uint32_t type, std::uint16_t misc, const std::string& body);
  PerfData& add_with_ids(std::uint32_t type, std::uint16_t misc, const std::string& body,
                         std::uint64_t time);
  [[nodiscard]] std::string attr(std::uint64_t id) const;

  std::uint32_t attr_size_;
  std::string records_;
};

}  // namespace test
