#include "support/trace_encoders.h"

#include <utility>

#include "support/perf_data.h"

namespace test {
namespace {

class PtWriter {
 public:
  explicit PtWriter(const PtHabits& habits) : habits_(habits) {}

  EncodedTrace write(std::span<const Executed> instructions) {
    constexpr std::size_t missed_in_overflow = 500;
    synchronize(0);
    enable(instructions.front().ip);
    for (std::size_t index = 0; index < instructions.size(); ++index) {
      if (index != 0 && index == habits_.overflow_at)
        overflow(instructions[index += missed_in_overflow].ip);
      const Executed& instruction = instructions[index];
      if (trace_.bytes.size() >= synchronized_at_ + 2048) synchronize(instruction.ip);
      if (habits_.interrupt_every != 0 && (index + 1) % habits_.interrupt_every == 0) {
        interrupt(instruction.ip);
        enable(instruction.ip);
      }
      execute(instruction);
    }
    if (instructions.back().next != 0) interrupt(instructions.back().next);
    return trace_;
  }

 private:
  static constexpr std::uint8_t tip = 0x0d;
  static constexpr std::uint8_t tip_enable = 0x11;
  static constexpr std::uint8_t tip_disable = 0x01;
  static constexpr std::uint8_t flow_update = 0x1d;

  void execute(const Executed& instruction) {
    using Kind = Executed::Kind;
    if (instruction.kind == Kind::system_call) {
      disable(instruction.ip);
      if (instruction.next != 0) enable(instruction.next);
      return;
    }
    if (instruction.is_taken()) trace_.edges.emplace_back(instruction.ip, instruction.next);
    if (instruction.kind == Kind::condition) condition(instruction.is_taken());
    if (instruction.kind == Kind::back) return go_back(instruction.next);
    if (instruction.is_indirect()) target(instruction.next);
    if (instruction.kind != Kind::call && instruction.kind != Kind::indirect_call) return;
    if (callers_.size() == 64) callers_.erase(callers_.begin());
    callers_.push_back(instruction.after);
  }

  void go_back(std::uint64_t to) {
    if (!habits_.compresses_returns) return target(to);
    const bool is_expected = !callers_.empty() && callers_.back() == to;
    if (!callers_.empty()) callers_.pop_back();
    if (is_expected) return condition(true);
    flush();
    address(tip, to);
  }

  void condition(bool is_taken) {
    conditions_ = conditions_ << 1 | (is_taken ? 1 : 0);
    if (conditions_ >= 64) flush();
  }

  void target(std::uint64_t to) {
    deferred_.push_back(to);
    if (!habits_.defers_targets || conditions_ == 1) flush();
  }

  void flush() {
    if (conditions_ != 1) trace_.bytes += static_cast<char>(conditions_ << 1);
    conditions_ = 1;
    for (const std::uint64_t to : std::exchange(deferred_, {})) address(tip, to);
  }

  void address(std::uint8_t header, std::uint64_t ip) {
    unsigned pairs = 3;
    if (ip >> 32 == last_ip_ >> 32) pairs = ip >> 16 == last_ip_ >> 16 ? 1 : 2;
    trace_.bytes +=
        static_cast<char>(pairs << 5 | header) + bytes_of(ip).substr(0, std::size_t{2} * pairs);
    last_ip_ = ip;
  }

  void timestamp() { trace_.bytes += '\x19' + bytes_of(time_ += 100).substr(0, 7); }

  void synchronize(std::uint64_t ip) {
    flush();
    synchronized_at_ = trace_.bytes.size();
    for (int count = 0; count < 8; ++count) trace_.bytes += "\2\x82";
    last_ip_ = 0;
    callers_.clear();
    timestamp();
    trace_.bytes += "\x99\1";  // 64-bit code
    if (ip != 0) address(flow_update, ip);
    trace_.bytes += "\2\x23";
  }

  void enable(std::uint64_t ip) {
    timestamp();
    address(tip_enable, ip);
    trace_.edges.emplace_back(0, ip);
  }

  void disable(std::uint64_t ip) {
    flush();
    trace_.bytes += static_cast<char>(tip_disable);
    trace_.edges.emplace_back(ip, 0);
  }

  void interrupt(std::uint64_t ip) {
    flush();
    address(flow_update, ip);
    disable(ip);
  }

  void overflow(std::uint64_t ip) {
    flush();
    trace_.bytes += "\2\xf3";
    last_ip_ = 0;
    callers_.clear();
    address(flow_update, ip);
  }

  PtHabits habits_;
  EncodedTrace trace_;
  unsigned conditions_ = 1;  // behind a leading 1
  std::vector<std::uint64_t> deferred_;
  std::vector<std::uint64_t> callers_;
  std::uint64_t last_ip_ = 0;
  std::uint64_t time_ = first_trace_time;
  std::size_t synchronized_at_ = 0;
};

std::string etm_address(char header, std::uint64_t ip) {
  return std::string{header, static_cast<char>(ip >> 2 & 0x7f), static_cast<char>(ip >> 9 & 0x7f)} +
         bytes_of(ip).substr(2);
}

}  // namespace

EncodedTrace encode_pt(std::span<const Executed> instructions, const PtHabits& habits) {
  return PtWriter(habits).write(instructions);
}

EncodedTrace encode_bts(std::span<const Executed> instructions) {
  EncodedTrace trace;
  for (const Executed& instruction : instructions) {
    if (!instruction.is_taken() || instruction.kind == Executed::Kind::system_call) continue;
    trace.bytes += bytes_of(instruction.ip, instruction.next, std::uint64_t{0});
    trace.edges.emplace_back(instruction.ip, instruction.next);
  }
  return trace;
}

EncodedTrace encode_etm(std::span<const Executed> instructions, std::uint32_t tid) {
  using Kind = Executed::Kind;
  EncodedTrace trace;
  const auto enter = [&](std::uint64_t ip) {
    // A place to start, what is traced, "trace on", and the address with a context of 64-bit user
    // code.
    trace.bytes += std::string(11, '\0') + std::string("\x80\1\0\4", 4) + etm_address('\x85', ip) +
                   '\xb0' + bytes_of(tid);
    trace.edges.emplace_back(0, ip);
  };
  enter(instructions.front().ip);
  for (const Executed& instruction : instructions) {
    if (instruction.kind == Kind::other) continue;
    if (instruction.kind == Kind::system_call) {
      trace.bytes += "\6\5" + etm_address('\x9d', instruction.after);
      trace.edges.emplace_back(instruction.ip, 0);
      if (instruction.next != 0) enter(instruction.next);
      continue;
    }
    trace.bytes += instruction.is_taken() || instruction.kind == Kind::barrier ? '\xf7' : '\xf6';
    if (instruction.is_indirect()) trace.bytes += etm_address('\x9d', instruction.next);
    if (instruction.is_taken()) trace.edges.emplace_back(instruction.ip, instruction.next);
  }
  return trace;
}

// Each frame begins with the id. An even byte leaves its lowest bit to the frame's last.
std::string in_frames(const std::string& bytes, std::uint8_t id) {
  std::string frames;
  for (std::size_t start = 0; start < bytes.size(); start += 14) {
    std::string frame = static_cast<char>(id << 1 | 1) + bytes.substr(start, 14);
    // The packet that is to be ignored.
    frame.resize(15, '\x70');
    unsigned low_bits = 0;
    for (std::size_t even = 2; even < frame.size(); even += 2) {
      low_bits |= static_cast<unsigned>(frame[even] & 1) << (even / 2);
      frame[even] = static_cast<char>(frame[even] & ~1);
    }
    frames += frame + static_cast<char>(low_bits);
  }
  return frames;
}

}  // namespace test
