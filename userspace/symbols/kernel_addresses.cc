#include "symbols/kernel_addresses.h"

#include <fcntl.h>
#include <unistd.h>

#include "model/branch.h"
#include "model/text.h"
#include "rings/unique_fd.h"
#include "symbols/short_name.h"

namespace addrtop {
namespace {

// Below this lies the map of all memory, which has no symbols.
#if defined(__x86_64__)
constexpr u64 lowest_symbol = 0xffffffff80000000;
#else
constexpr u64 lowest_symbol = 0xffff800000000000;
#endif

// It is no kernel address, so the two cannot be mistaken.
u64 mark_of_page(u64 address) { return address >> 12; }

}  // namespace

// For those who may not, every line of /proc/kallsyms starts with zeroes.
bool may_see_kernel_addresses() {
  const rings::UniqueFd file(::open("/proc/kallsyms", O_RDONLY | O_CLOEXEC));
  std::array<char, 1024> text{};
  const ssize_t size = file ? ::read(file.get(), text.data(), text.size()) : 0;
  if (size <= 0) return false;
  return std::ranges::any_of(
      split_at({text.data(), static_cast<std::size_t>(size)}, "\n"), [](std::string_view line) {
        return line.substr(0, line.find(' ')).find_first_not_of('0') != std::string_view::npos;
      });
}

void KernelAddresses::notice_all(const Sample& sample) {
  note({sample.ip, false});
  note({sample.addr, true});
  // A return address may lie just past the function that made the call.
  u64 back = 0;
  for (const u64 frame : extra_block(sample, AT_EXTRA_KERNEL_CHAIN))
    note({frame - std::exchange(back, 1), false});
  for_each_branch(sample, [this](const Branch& branch) {
    note({branch.from, false});
    note({branch.to, false});
  });
}

void KernelAddresses::note(Wanted wanted) {
  const auto [address, is_data] = wanted;
  if (address < lowest_symbol || place_of(address) == address) return;
  if (is_data && place_of(mark_of_page(address)) == mark_of_page(address)) return;
  place_of(address) = address;
  if (announced_.find(address) == nullptr) new_.push_back(wanted);
}

void KernelAddresses::announce(const LookUp& look_up, Sink& sink) {
  for (const auto [address, is_data] : new_) {
    const u64 page = mark_of_page(address);
    if (announced_.find(address) != nullptr || (is_data && place_of(page) == page)) continue;
    const auto symbol = look_up(address);
    if (!symbol) {
      if (is_data) place_of(page) = page;
      continue;
    }
    const ProcessEvent event{.kind = ProcessEvent::Kind::symbol,
                             .time = symbol->can_be_unloaded ? forgotten_at_ : 0,
                             .pid = kernel_pid,
                             .start = symbol->start,
                             .length = symbol->end - symbol->start,
                             .name = short_name(symbol->name)};
    announced_.add(event.start, event.length, event.name);
    if (symbol->can_be_unloaded) unloadable_.push_back(symbol->start);
    sink.on_process_event(event);
  }
  new_.clear();
}

void KernelAddresses::forget_unloadable(u64 time) {
  for (const u64 start : unloadable_) announced_.remove(start, start + 1);
  unloadable_.clear();
  noted_.fill(0);
  forgotten_at_ = time;
}

}  // namespace addrtop
