#include "events/event_spec.h"

#include <fmt/format.h>
#include <linux/hw_breakpoint.h>

#include <algorithm>
#include <bit>

#include "model/error.h"
#include "model/ip_role.h"
#include "model/text.h"
#include "model/units.h"

namespace addrtop {
namespace {

constexpr u64 widest = 8;

// Removes the part of `text` from the last `separator` on, and returns what followed it.
std::optional<std::string_view> cut_tail(std::string_view& text, char separator) {
  const std::size_t place = text.rfind(separator);
  if (place == std::string_view::npos) return {};
  const std::string_view tail = text.substr(place + 1);
  text = trim(text.substr(0, place));
  return tail;
}

}  // namespace

Watch parse_watch(std::string_view text) {
  const auto wrong = [whole = text](std::string_view why) {
    return usage_error(fmt::format("--watch {}: {}", whole, why),
                       "write ADDRESS or SYMBOL[+OFFSET], then optionally /LEN (1, 2, 4 or 8) and "
                       ":w for writes only, as in 0x601040/8:w");
  };
  Watch watch;
  text = trim(text);
  if (text.ends_with(":r") && !text.ends_with("::r"))
    throw wrong("debug registers cannot watch reads alone");
  for (const std::string_view access : {":w", ":rw"}) {
    if (text.ends_with(access) && !text.substr(0, text.size() - access.size()).ends_with(':')) {
      watch.writes_only = access == ":w";
      text.remove_suffix(access.size());
    }
  }
  if (const auto length = cut_tail(text, '/')) {
    watch.length = parse_integer(*length);
    if (!watch.length || !std::has_single_bit(*watch.length) || *watch.length > widest) {
      throw wrong("a debug register covers 1, 2, 4 or 8 bytes");
    }
  }
  if (text.empty()) throw wrong("it names nothing");
  const bool is_address = text[0] >= '0' && text[0] <= '9';
  const auto offset = parse_integer(is_address ? text : cut_tail(text, '+').value_or("0"));
  if (!offset) throw wrong("that is no number; a hex one starts with 0x");
  watch.offset = *offset;
  if (!is_address) watch.symbol = text;
  return watch;
}

void aim_breakpoint(perf_event_attr& attr, const Watch& watch, u64 symbol_address,
                    u64 symbol_size) {
  const u64 address = symbol_address + watch.offset;
  const u64 alignment = u64{1} << std::countr_zero(address | widest);
  // One byte catches every access that includes it, and none to a neighbour.
  const u64 rest_of_symbol = symbol_size > watch.offset ? symbol_size - watch.offset : 1;
  const u64 length = watch.length.value_or(std::min(std::bit_floor(rest_of_symbol), alignment));
  if (length > alignment) {
    throw usage_error(
        fmt::format("cannot watch {} bytes at {:#x}: the address must be a multiple of the length",
                    length, address),
        fmt::format("watch {:#x}/{} or {:#x}/{}", address, alignment, address & -length, length));
  }
  attr.type = PERF_TYPE_BREAKPOINT;
  attr.bp_type = watch.writes_only ? HW_BREAKPOINT_W : HW_BREAKPOINT_RW;
  attr.bp_addr = address;
  attr.bp_len = length;
}

// Intel PT is listed last, since a plan's first event is the one that it is about.
std::vector<std::size_t> opening_order(const std::vector<EventSpec>& events) {
  std::vector<std::size_t> order;
  for (const bool traces : {true, false}) {
    for (std::size_t index = 0; index < events.size(); ++index) {
      if ((events[index].driver == Driver::pt) == traces) order.push_back(index);
    }
  }
  return order;
}

std::vector<u32> cpus_of(const EventSpec& event, std::vector<u32> cpus) {
  if (!event.cpus.empty())
    std::erase_if(cpus, [&event](u32 cpu) { return std::ranges::count(event.cpus, cpu) == 0; });
  return cpus;
}

u32 traits_of(const EventSpec& event) {
#if defined(__aarch64__)
  u32 traits = ip_traits_of(event.attr, "aarch64");
#else
  u32 traits = ip_traits_of(event.attr, "x86_64");
#endif
  if (event.drops_user) traits |= AT_DROPS_USER;
  if (event.drops_kernel) traits |= AT_DROPS_KERNEL;
  if (event.drops_non_memory) traits |= AT_DROPS_NON_MEMORY;
  if (event.times_instruction) traits |= AT_TIMES_INSTRUCTION;
  if (event.driver == Driver::ibs_op) traits |= AT_IS_IBS_OP;
  if (event.driver == Driver::ibs_fetch) traits |= AT_IS_IBS_FETCH;
  if (event.samples_stores || (event.watch && event.watch->writes_only)) traits |= AT_ONLY_STORES;
  if (event.is_unweighted) traits |= AT_IS_UNWEIGHTED;
  return traits;
}

bool is_clock(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE &&
         (attr.config == PERF_COUNT_SW_CPU_CLOCK || attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

bool counts_page_faults(const EventSpec& event) {
  const perf_event_attr& attr = event.attr;
  return attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_PAGE_FAULTS &&
         attr.freq == 0 && attr.sample_period == 1 && attr.exclude_user == 0 &&
         attr.exclude_kernel == attr.exclude_callchain_kernel;
}

bool can_be_throttled(const perf_event_attr& attr) {
  return is_clock(attr) || (attr.type != PERF_TYPE_SOFTWARE && attr.type != PERF_TYPE_BREAKPOINT);
}

}  // namespace addrtop
