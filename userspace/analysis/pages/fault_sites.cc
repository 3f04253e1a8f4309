#include "analysis/pages/fault_sites.h"

#include "analysis/field_value.h"

namespace addrtop {

FaultSites::Work FaultSites::work_of(std::string_view kernel_function) {
  static constexpr auto starts = std::to_array<std::pair<std::string_view, Work>>({
      // MAP_POPULATE runs none of these, though it shares all that they call.
      {"asm_exc_page_fault", Work::fault},
      {"exc_page_fault", Work::fault},
      {"do_user_addr_fault", Work::fault},
      {"lock_vma_under_rcu", Work::fault},
      {"el0_da", Work::fault},
      {"do_mem_abort", Work::fault},
      {"do_page_fault", Work::fault},
      {"do_translation_fault", Work::fault},
      {"do_wp_page", Work::copy_on_write},
      {"wp_page_copy", Work::copy_on_write},
      {"copy_page", Work::copy_on_write},
      {"copy_mc_", Work::copy_on_write},
      {"do_syscall_64", Work::system_call},
      {"entry_SYSCALL", Work::system_call},
      {"el0_svc", Work::system_call},
      {"rep_movs_alternative", Work::system_call},
      {"copy_user_", Work::system_call},
      {"_copy_to_iter", Work::system_call},
      {"__arch_copy_to_user", Work::system_call},
  });
  for (const auto& [start, work] : starts) {
    if (kernel_function.starts_with(start)) return work;
  }
  return Work::other;
}

void FaultSites::add(u32 group, const Sample& sample) {
  const std::array<u64, 2> key{group, extra_block(sample, AT_EXTRA_USER_CHAIN)[0]};
  const std::size_t index = index_.index_of(key.data());
  if (index == entries_.size()) {
    const auto thread = table_.thread_name(sample);
    entries_.push_back({{group, text_of(Field::caller, sample, table_),
                         thread ? table_.names().text(*thread) : ""}});
  }
  Entry& entry = entries_[index];
  entry.site.tally.add(sample);
  const std::optional<u32> function = table_.name(Field::function, sample);
  if (!function) return;
  if (*function >= works_.size()) works_.resize(*function + 1);
  Work& work = works_[*function];
  if (work == Work::unjudged) {
    const std::string_view name = table_.names().text(*function);
    work = work_of(name);
    can_tell_ = can_tell_ || !name.starts_with('[');
  }
  if (work == Work::fault) entry.in_fault_handlers.add(sample);
  if (work == Work::copy_on_write) ++entry.copying_samples;
  if (work == Work::system_call) ++entry.system_call_samples;
}

std::vector<FaultSites::Site> FaultSites::sites() const {
  std::vector<Site> sites;
  for (const Entry& entry : entries_) {
    const u64 all = entry.site.tally.samples;
    // With huge pages nearly all the time goes into clearing them, which nothing would spare. A
    // copy after a fork cannot be made ahead either.
    if (entry.in_fault_handlers.samples * 50 < all || entry.copying_samples * 20 > all) continue;
    Site& site = sites.emplace_back(entry.site);
    // A system call can fault on its buffer, and then has other work besides.
    if (entry.system_call_samples * 20 > all) site.tally = entry.in_fault_handlers;
  }
  return sites;
}

}  // namespace addrtop
