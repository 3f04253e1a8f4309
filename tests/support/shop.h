#pragma once

#include <sys/mman.h>

#include "support/agent.h"
#include "support/made_up_run.h"

// The workload members/shop.cc, and made-up samples in its real code.
namespace test::shop {

inline const std::string program = paths::workloads_folder + std::string("/members/shop");
inline const std::string tier = "shop::Order.customer.tier";
inline const std::string price = "shop::Order.price";

// A run of `binary` with a heap, on which an order's tier shares a line with the next one's price.
class Run : public MadeUpRun {
 public:
  explicit Run(const std::string& binary = program) : binary_(binary) {
    const std::string digits = text_after(succeed({"readelf", "-n", binary}).out, "ID: ", "\n");
    std::string id;
    for (std::size_t digit = 0; digit < digits.size(); digit += 2)
      id += static_cast<char>(number("0x" + digits.substr(digit, 2)));
    event({.pid = 100,
           .tid = 100,
           .start = code_start,
           .length = std::filesystem::file_size(binary),
           .protection = PROT_READ | PROT_EXEC,
           .name = binary,
           .build_id = id});
    mapping(100, 0x10000, 0x1000, "[heap]");
  }

  [[nodiscard]] Tick on_tier() const { return {.addr = 0x10150, .ip = ip_of("set_tier")}; }
  [[nodiscard]] Tick on_price() const {
    return {.tid = 101, .addr = 0x10158, .ip = ip_of("set_price")};
  }

 private:
  static constexpr u64 code_start = 0x5000'0000;

  [[nodiscard]] u64 ip_of(const std::string& function) const {
    const std::string code = succeed({"objdump", "-F", "--disassemble=" + function, binary_}).out;
    return code_start + number(text_after(code, "<" + function + "> (File Offset: ", ")"));
  }

  std::string binary_;
};

}  // namespace test::shop
