#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// Reads objdump's text for an arm64 instruction, with none of the product's code.
namespace known {

// x0 to x30, and then the stack pointer.
using Arm64Registers = std::array<std::uint64_t, 32>;

class Arm64Text {
 public:
  // As in "ldr\tx0, [x1, #8]\t// a comment".
  explicit Arm64Text(const std::string& line) {
    const std::string text = line.substr(0, std::min(line.find("//"), line.find_first_of("<\n")));
    const std::size_t gap = std::min(text.find_first_of("\t "), text.size());
    mnemonic = text.substr(0, gap);
    operands = parts_of(text.substr(gap));
  }

  [[nodiscard]] bool is_any_of(std::initializer_list<const char*> starts) const {
    for (const char* start : starts) {
      if (mnemonic.starts_with(start)) return true;
    }
    return false;
  }

  // 31 is the stack pointer. Nothing for the zero register, and for any that is not a general one.
  static std::optional<unsigned> number_of(const std::string& name) {
    if (name == "sp" || name == "wsp") return 31;
    const bool is_general = name.size() >= 2 && (name[0] == 'x' || name[0] == 'w') &&
                            name.find_first_not_of("0123456789", 1) == std::string::npos;
    return is_general ? std::optional(static_cast<unsigned>(std::stoul(name.substr(1))))
                      : std::nullopt;
  }

  // The place of the operand in brackets, or else the number of operands.
  [[nodiscard]] std::size_t memory_place() const {
    std::size_t place = 0;
    while (place < operands.size() && !operands[place].starts_with('[')) ++place;
    return place;
  }

  // The address that the instruction accesses, if any.
  [[nodiscard]] std::optional<std::uint64_t> address(const Arm64Registers& registers) const {
    if (mnemonic == "dc" && operands.at(0) == "zva") return value_of(operands.at(1), registers);
    if (memory_place() == operands.size()) {
      const bool is_literal = mnemonic == "ldr" || mnemonic == "ldrsw" || mnemonic == "prfm";
      return is_literal ? std::optional(target()) : std::nullopt;
    }
    const std::vector<std::string> parts = memory_parts();
    std::uint64_t offset = parts.size() > 1 ? value_of(parts[1], registers) : 0;
    if (parts.size() > 2) {
      if (parts[2].starts_with("sxtw"))
        offset = static_cast<std::uint64_t>(static_cast<std::int32_t>(offset));
      if (const std::size_t sign = parts[2].find('#'); sign != std::string::npos)
        offset <<= value_of(parts[2].substr(sign), registers);
    }
    return value_of(parts[0], registers) + offset;
  }

  // The base register that the access moves on, and its new value.
  [[nodiscard]] std::optional<std::pair<unsigned, std::uint64_t>> write_back(
      const Arm64Registers& registers) const {
    const std::size_t place = memory_place();
    if (place == operands.size()) return {};
    const std::vector<std::string> parts = memory_parts();
    const bool is_after = place + 1 < operands.size();
    if (!is_after && !operands[place].ends_with('!')) return {};
    return std::pair{number_of(parts[0]).value_or(0),
                     value_of(parts[0], registers) +
                         value_of(is_after ? operands.back() : parts.at(1), registers)};
  }

  // Of a direct branch, or of a literal.
  [[nodiscard]] std::uint64_t target() const { return std::stoull(operands.back(), nullptr, 16); }

  std::string mnemonic;
  std::vector<std::string> operands;

 private:
  static std::vector<std::string> parts_of(const std::string& list) {
    std::vector<std::string> parts(1);
    int depth = 0;
    for (const char each : list) {
      if (each == '[' || each == '{') ++depth;
      if (each == ']' || each == '}') --depth;
      if (each == ',' && depth == 0) {
        parts.emplace_back();
      } else if (each != ' ' && each != '\t') {
        parts.back() += each;
      }
    }
    if (parts.back().empty()) parts.pop_back();
    return parts;
  }

  [[nodiscard]] std::vector<std::string> memory_parts() const {
    const std::string& operand = operands[memory_place()];
    return parts_of(operand.substr(1, operand.find(']') - 1));
  }

  static std::uint64_t value_of(const std::string& operand, const Arm64Registers& registers) {
    if (operand.starts_with('#'))
      return static_cast<std::uint64_t>(std::stoll(operand.substr(1), nullptr, 0));
    const auto number = number_of(operand);
    const std::uint64_t whole = number ? registers.at(*number) : 0;
    return operand.starts_with('w') ? whole & 0xffffffff : whole;
  }
};

}  // namespace known
