#include "symbols/named_processes.h"

#include <bit>

#include "symbols/access_names.h"
#include "symbols/code_names.h"
#include "symbols/data_names.h"

namespace addrtop {

class NamedProcesses::Symbolizer final : public Namer {
 public:
  Symbolizer(const ProcessTable& table, NamePool& names, LibraryDwarf library_dwarf)
      : layouts_(table, names, warnings_, library_dwarf),
        kernel_(names),
        code_(table, layouts_, names, warnings_),
        data_(table, layouts_, kernel_, names, warnings_),
        accesses_(table, layouts_, kernel_, warnings_) {}

  void begin(const RunInfo& info, bool is_live) {
    layouts_.begin(is_live);
    kernel_.clear();
    data_.begin(std::has_single_bit(info.host.page_size) ? info.host.page_size : page_key_size);
  }

  void on_process_event(const ProcessEvent& event) override {
    if (event.kind == ProcessEvent::Kind::named_range) data_.expect_named_ranges();
    layouts_.apply(event);
    kernel_.apply(event);
  }

  std::optional<u32> name(Field field, const Sample& sample) override {
    if (field == Field::type) return accesses_.of(sample).type;
    if (field == Field::member) return accesses_.of(sample).member;
    return names_data(field) ? data_.name(field, sample) : code_.name(field, sample);
  }

  AccessName access_of(const Sample& sample) override { return accesses_.of(sample); }

  PlaceInBinary place_in_binary(u32 pid, u64 ip) override {
    const auto [binary, file_offset] = accesses_.binary_at(pid, ip);
    return {binary != nullptr ? binary->shared_from_this() : nullptr, file_offset};
  }

  std::span<const Frame> frames(u32 pid, u64 ip) override { return code_.frames(pid, ip); }

  void list_names(UsedNames& used) override {
    layouts_.list_names(used);
    kernel_.list_names(used);
    data_.list_names(used);
  }

  std::vector<std::string> take_warnings() { return warnings_.take(); }
  [[nodiscard]] std::vector<NameGap> name_gaps() const { return warnings_.gaps(); }

 private:
  NameWarnings warnings_;
  ProcessLayouts layouts_;
  KernelNames kernel_;
  CodeNames code_;
  DataNames data_;
  AccessNames accesses_;
};

NamedProcesses::NamedProcesses(LibraryDwarf library_dwarf)
    : symbolizer_(std::make_unique<Symbolizer>(table_, names_, library_dwarf)) {
  table_.set_namer(symbolizer_.get());
  begin({}, false);
}

NamedProcesses::~NamedProcesses() = default;

void NamedProcesses::begin(const RunInfo& info, bool is_live) {
  table_.clear();
  symbolizer_->begin(info, is_live);
}

std::vector<std::string> NamedProcesses::take_warnings() { return symbolizer_->take_warnings(); }

std::vector<NameGap> NamedProcesses::name_gaps() const { return symbolizer_->name_gaps(); }

}  // namespace addrtop
