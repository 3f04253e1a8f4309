#pragma once

#include <array>
#include <vector>

#include "decode/instruction.h"

namespace addrtop::decode {

using Ways = std::array<at_way, AT_RECIPE_WAYS>;

inline Ways no_ways(at_recovery reason) { return {way_without_address(reason)}; }

// One function, decoded forward from its start. Addresses are the file's own.
class FunctionCode {
 public:
  FunctionCode(Isa isa, u64 start, std::vector<u8> bytes);

  [[nodiscard]] u64 start() const { return start_; }
  [[nodiscard]] Code bytes() const { return bytes_; }
  [[nodiscard]] bool contains(u64 address) const { return address - start_ < bytes_.size(); }
  [[nodiscard]] std::size_t memory_used() const;

  struct Exit {
    u64 target;
    bool is_conditional;
  };
  // The jumps to other code, such as the part that the compiler has moved away as cold.
  [[nodiscard]] std::vector<Exit> exits() const;
  // Takes note of the jumps from `other` to here.
  void add_entries_from(const FunctionCode& other);
  // For code that anything may jump into.
  void expect_hidden_jumps() { has_hidden_jumps_ = true; }

  // What to make of a sample that was about to run the instruction at `address`.
  [[nodiscard]] Ways ways_to(u64 address) const;

 private:
  struct Step {
    u32 offset;
    Flow flow;
    bool is_padding;
    u64 target;
  };
  struct Jump {
    u64 target;
    std::size_t source;  // a step, or `from_elsewhere`
  };
  // A way by which control can arrive.
  struct Arrival {
    at_way way;
    bool may_have_stalled;
    bool closes_loop = false;
  };

  static constexpr std::size_t from_elsewhere = ~std::size_t{0};

  [[nodiscard]] Instruction decode(std::size_t step) const;
  [[nodiscard]] std::span<const Jump> jumps_to(std::size_t step) const;
  [[nodiscard]] bool is_fallen_into(std::size_t step) const;
  [[nodiscard]] bool leads_forward_to(std::size_t first, std::size_t last) const;
  [[nodiscard]] std::vector<Arrival> arrivals_at(std::size_t step) const;
  [[nodiscard]] at_way access_of(std::size_t step, const Instruction& instruction) const;
  [[nodiscard]] bool is_stored_back(std::size_t step, const Instruction& load) const;
  void add_arrival(std::size_t source, std::size_t step, bool is_taken,
                   std::vector<Arrival>& arrivals) const;
  static at_way likeliest(std::span<const Arrival> arrivals, u32 conditions);

  Isa isa_;
  u64 start_;
  std::vector<u8> bytes_;
  std::vector<Step> steps_;
  std::vector<Jump> jumps_;  // by target
  bool has_hidden_jumps_ = false;
};

}  // namespace addrtop::decode
