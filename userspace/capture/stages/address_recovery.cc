#include "capture/stages/address_recovery.h"

#include <sys/mman.h>

#include <bit>

#include "capture/sideband/sideband.h"
#include "capture/stages/device_users.h"
#include "decode/recipe_writer.h"
#include "pipeline/time_order.h"

namespace addrtop {
namespace {

// perf's rings carry neither the code bytes nor the segments' bases.
at_machine machine_from_registers(const Sample& sample) {
  at_machine machine{};
  const auto block = extra_block(sample, AT_EXTRA_REGISTERS);
  u64 mask = block[0];
  for (const u64 value : block.subspan(1)) {
    machine.registers[std::min<int>(std::countr_zero(mask), AT_REGISTER_IP)] = value;
    mask &= mask - 1;
  }
  machine.registers[AT_REGISTER_IP] = sample.ip;
  if constexpr (decode::own_isa == decode::Isa::x86_64) {
    constexpr std::size_t flags = 9;
    constexpr std::size_t rcx = 2;
    machine.conditions = at_x86_conditions(machine.registers[flags], machine.registers[rcx]);
  }
  return machine;
}

decode::CodeReader kernel_reader(NameProbes& probes) {
  return {.function_at = [&probes](u64 address) -> std::optional<Bounds> {
            const auto symbol = probes.kernel_symbol(address);
            if (!symbol) return {};
            return Bounds{symbol->start, symbol->end - symbol->start};
          },
          .read = [&probes](u64 address, u64 size) { return probes.kernel_code(address, size); }};
}

void forgo_rereads(at_ways& ways) {
  for (at_way& way : ways.list) {
    if ((way.traits & AT_WAY_REREADS) == 0) continue;
    way.traits &= static_cast<u8>(~AT_WAY_REREADS);
    way.access = at_with_recovery(way.access, AT_REGISTER_OVERWRITTEN);
  }
}

// Does natively what the program does with a recipe. Expects `processes` at each batch's time.
class SampleFinisher final : public Sink {
 public:
  SampleFinisher(const ProcessTable& processes, std::span<at_recipe_set> kernel_recipes,
                 Sideband& sideband, const Filter& filter, const ExtraState& extra, Sink& next)
      : processes_(processes),
        sideband_(sideband),
        writer_(processes),
        is_on_bpf_path_(!kernel_recipes.empty()),
        own_recipes_(is_on_bpf_path_ ? 0 : AT_RECIPE_SETS),
        recipes_(is_on_bpf_path_ ? kernel_recipes : std::span(own_recipes_)),
        filter_(filter.kernel_part()),
        extra_(extra),
        next_(next) {
    if (is_on_bpf_path_)
      writer_.read_kernel_with(kernel_reader(sideband.names().probes()),
                               may_see_kernel_addresses());
  }

  // The sideband cannot read its rings while it is passing an event on.
  void allow_reading_sideband(bool allowed) { may_read_sideband_ = allowed; }
  void note(const ProcessEvent& event) {
    writer_.note_functions(event);
    device_users_.follow(event);
  }

  [[nodiscard]] u64 kept() const { return kept_; }
  [[nodiscard]] u64 filtered() const { return filtered_; }

  void on_samples(SampleBatch batch) override {
    finished_.clear();
    for (const Sample* sample : batch)
      is_on_bpf_path_ ? finish_from_bpf(*sample) : finish_from_ring(*sample);
    kept_ += finished_.size();
    if (!finished_.empty()) next_.on_samples(finished_.batch());
  }

 private:
  void finish_from_bpf(const Sample& raw) {
    at_machine machine;
    std::memcpy(&machine, &extra_words(raw)[1], sizeof machine);
    Sample& sample = finished_.add(raw, extra_words(raw).subspan(1 + AT_MACHINE_WORDS));
    recover(machine, sample);
    u32 term = filter_.entry;
    while (term < filter_.term_count)
      term = at_filter_step(&filter_, term, &sample, machine.comm, 0);
    if (term == AT_FILTER_KEEP) {
      sideband_.notice_address(sample);
      return sideband_.names().notice(sample);
    }
    finished_.remove_last(sample);
    ++filtered_;
  }

  void finish_from_ring(const Sample& raw) {
    Sample& sample = finished_.add(raw, wanted_blocks(raw));
    if (has(raw, AT_IN_KERNEL)) {
      sample.access = AT_KERNEL_MODE;
      return;
    }
    const Mapping* mapping = processes_.mapping_at(raw.pid, raw.ip);
    if (mapping == nullptr || extra_block(raw, AT_EXTRA_REGISTERS).empty()) {
      sample.access = AT_UNREADABLE_CODE;
      return;
    }
    at_machine machine = machine_from_registers(raw);
    // Where the code comes from must stand in for its bytes in the recipe's key.
    const std::array<u64, AT_CODE_WORDS> origin{raw.pid, mapping->device, mapping->inode,
                                                mapping->name,
                                                mapping->file_offset - mapping->start};
    std::ranges::copy(origin, machine.code);
    recover(machine, sample);
  }

  // Without those that were taken only for our sake.
  std::span<const u64> wanted_blocks(const Sample& sample) {
    blocks_.clear();
    for_each_block(sample, [&](u64 kind, std::span<const u64> block) {
      if (kind == AT_EXTRA_REGISTERS && !extra_.registers) return;
      if (kind == AT_EXTRA_USER_CHAIN && !extra_.call_chains && !has(sample, AT_IN_KERNEL)) return;
      blocks_.insert(blocks_.end(), block.begin(), block.end());
    });
    return blocks_;
  }

  void recover(at_machine& machine, Sample& sample) {
    at_recipe_set& set = recipes_[at_recipe_set_index(&machine)];
    at_recipe recipe;
    if (!at_find_recipe(&set, &machine, &recipe)) {
      recipe.ip = sample.ip;
      std::ranges::copy(machine.code, recipe.code);
      recipe.ways = writer_.ways_for(sample.pid, machine, is_on_bpf_path_);
      if (device_users_.contains(sample.pid)) forgo_rereads(recipe.ways);
      recipe.checksum = at_recipe_checksum(&recipe);
      // In the kernel a recipe serves all processes, and the code may be readable through another.
      if (!is_on_bpf_path_ || recipe.ways.list[0].access != AT_UNREADABLE_CODE)
        set.places[1] = std::exchange(set.places[0], recipe);
      // New code comes in bursts, and with new processes whose records would fill the rings.
      if (is_on_bpf_path_ && may_read_sideband_ && sideband_readings_.is_due(now()))
        sideband_.read_rings();
    }
    at_follow_recipe(&recipe, &machine, &sample);
  }

  const ProcessTable& processes_;
  Sideband& sideband_;
  bool may_read_sideband_ = true;
  Cadence sideband_readings_{ns_per_second / 1000};
  decode::RecipeWriter writer_;
  DeviceUsers device_users_;
  bool is_on_bpf_path_;
  std::vector<at_recipe_set> own_recipes_;
  std::span<at_recipe_set> recipes_;
  at_filter filter_;
  ExtraState extra_;
  Sink& next_;
  std::vector<u64> blocks_;
  SampleBuffer finished_;
  u64 kept_ = 0;
  u64 filtered_ = 0;
};

// Holds each unfinished sample of user mode back until the mappings of its time are known.
class AddressRecovery final : public CaptureStage {
 public:
  AddressRecovery(std::span<at_recipe_set> kernel_recipes, Sideband& sideband, const Filter& filter,
                  const ExtraState& extra, bool holds_events, Sink& next)
      : CaptureStage(next),
        sideband_(sideband),
        holds_events_(holds_events),
        finisher_(processes_, kernel_recipes, sideband, filter, extra, next) {}

 private:
  void on_samples(SampleBatch batch) override {
    finished_.clear();
    unfinished_.clear();
    in_kernel_.clear();
    for (const Sample* sample : batch) {
      auto& waiting = has(*sample, AT_IN_KERNEL) ? in_kernel_ : unfinished_;
      (sample->access != 0 ? finished_ : waiting).push_back(sample);
      newest_ = std::max(newest_, sample->time);
    }
    held_back_ += unfinished_.size() + in_kernel_.size();
    finisher_.on_samples(in_kernel_);
    order_.on_samples(unfinished_);
    if (!finished_.empty()) Stage::on_samples(finished_);
  }

  void on_process_event(const ProcessEvent& event) override {
    using Kind = ProcessEvent::Kind;
    // The late end of a deferred mapping of data would remove code that has taken its place.
    const bool may_remove_code =
        event.kind == Kind::unmapped && event.time >= sideband_.delivered_until();
    const bool is_about_code = event.kind == Kind::mapping
                                   ? (event.protection & PROT_EXEC) != 0
                                   : event.kind <= Kind::exit || may_remove_code;
    if (is_about_code) {
      ProcessEvent ours = event;
      ours.build_id.clear();
      if (event.kind != Kind::mapping) ours.name.clear();
      finisher_.allow_reading_sideband(false);
      order_.on_process_event(ours);
      finisher_.allow_reading_sideband(true);
    }
    finisher_.note(event);
    Stage::on_process_event(event);
  }

  void on_checkpoint(const Checkpoint& raw) override {
    // The run's settled time also waits for the tables, which would only delay the recipes.
    const u64 heard_until =
        holds_events_ ? sideband_.delivered_until() : newest_ - std::min(newest_, time_in_flight);
    order_.on_checkpoint({{}, std::max(raw.settled_time, heard_until)});
    // A build host runs programs under ever new paths.
    constexpr std::size_t spare_names = 4096;
    processes_.forget_unused_names(spare_names);
    Stage::on_checkpoint({corrected(raw.totals), raw.settled_time});
  }

  void on_end(const Outcome& raw) override {
    order_.on_end(raw);
    Stage::on_end({corrected(raw.totals), raw.complete, raw.warnings});
  }

  [[nodiscard]] Totals corrected(Totals totals) const {
    totals.kept -= held_back_ - finisher_.kept();
    totals.filtered += finisher_.filtered();
    return totals;
  }

  const Sideband& sideband_;
  bool holds_events_;
  NamePool names_;
  ProcessTable processes_{names_};
  SampleFinisher finisher_;
  TimeOrder order_{processes_, finisher_};
  std::vector<const Sample*> finished_;
  std::vector<const Sample*> unfinished_;
  std::vector<const Sample*> in_kernel_;  // and unfinished
  u64 held_back_ = 0;
  u64 newest_ = 0;
};

}  // namespace

std::unique_ptr<CaptureStage> make_address_recovery(std::span<at_recipe_set> kernel_recipes,
                                                    Sideband& sideband, const Filter& filter,
                                                    const ExtraState& extra, bool holds_events,
                                                    Sink& next) {
  return std::make_unique<AddressRecovery>(kernel_recipes, sideband, filter, extra, holds_events,
                                           next);
}

}  // namespace addrtop
