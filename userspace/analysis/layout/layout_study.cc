// Which members of the hottest types the samples fall on, and how else they could be laid out.
#include <fmt/format.h>

#include <set>

#include "analysis/layout/layout_report.h"
#include "analysis/layout/object_places.h"
#include "analysis/layout/thread_roles.h"
#include "analysis/layout/uses.h"
#include "analysis/pages/sweep_detector.h"
#include "analysis/sharing_report.h"
#include "analysis/study.h"
#include "layout/record_reader.h"
#include "model/error.h"
#include "model/text.h"
#include "symbols/binary_names.h"

namespace addrtop {
namespace {

constexpr std::size_t most_layouts_of_page = 8;
constexpr double least_share_of_unlisted_layout = 0.05;

struct SampledType {
  std::string_view name;
  std::vector<u32> sites{};
  ObjectPlaces objects{};
  u64 scattered_samples = 0;
};

// For each site, the samples of each thread.
using ThreadsOfSites = std::vector<std::map<u64, u64>>;

// The field on which an access falls, unless it may be any of several.
std::optional<std::size_t> field_of(const layout::Record& record, const CodeSite& site) {
  const std::string_view member = site.place.accessed.member;
  const std::string_view path =
      member.substr(std::min(member.size(), site.place.accessed.type.size() + 1));
  const std::string_view name = path.substr(0, path.find_first_of(".["));
  const auto named = std::ranges::find(record.fields, name, &layout::Field::name);
  // A base may have a member of the same name as one of the record's own.
  const std::vector<layout::Touch> touches = touches_of(record, site.in_record, 1);
  if (touches.size() == 1 && record.fields[touches[0].field].kind != layout::Field::Kind::bits)
    return touches[0].field;
  if (name.empty() || named == record.fields.end()) return {};
  return static_cast<std::size_t>(named - record.fields.begin());
}

// The fields at which a falsely shared line passes to other threads. The list is empty where each
// thread has whole objects, and absent without false sharing.
struct Parting {
  layout::FieldList fields;
  u64 bytes = 0;
};

std::optional<Parting> parting_of(const TypeLayout& type, const SharingReport& sharing,
                                  const std::map<std::string_view, std::size_t>& fields) {
  constexpr double least_share = 0.01;
  std::optional<Parting> parting;
  std::set<std::size_t> starts;
  for (const SharingRow& line : sharing.lines) {
    if (line.verdict != Verdict::false_sharing || line.share < least_share) continue;
    const SharedOffset* previous = nullptr;
    std::size_t previous_field = 0;
    for (const SharedOffset& offset : line.offsets) {
      const auto field = fields.find(offset.accessed.member);
      if (!offset.verdict || field == fields.end()) continue;
      if (previous != nullptr && changes_hands(*previous, offset)) {
        const layout::Field& current = type.record.fields[field->second];
        const bool is_in_same_object =
            offset.offset - previous->offset <
                current.end() - type.record.fields[previous_field].start() &&
            field->second >= previous_field;
        // Padding between this record's fields cannot part the elements or members of one of them.
        if (is_in_same_object &&
            (field->second == previous_field || current.kind != layout::Field::Kind::plain))
          continue;
        if (is_in_same_object) starts.insert(field->second);
        parting = {{}, line.padding};
      }
      previous = &offset;
      previous_field = field->second;
    }
  }
  if (parting) parting->fields.assign(starts.begin(), starts.end());
  return parting;
}

class LayoutStudy final : public Study {
 public:
  explicit LayoutStudy(const StudyContext& context)
      : request_(context.request), sites_(context.processes) {}

  void begin(const RunInfo& /*info*/, u32 run, std::string_view /*input*/) override {
    run_ = run;
    // Each rank of a job brings threads of its own, so the pairs would grow without end.
    constexpr std::size_t most_site_threads = std::size_t{1} << 17;
    notes_threads_ = site_threads_.size() < most_site_threads;
  }
  void on_samples(SampleBatch batch) override;
  void add_to(Report& report) const override;

 private:
  static constexpr u32 no_type = ~u32{0};

  u32 type_of_new_site(u32 number);
  [[nodiscard]] Tally tally_of(const SampledType& type) const;
  [[nodiscard]] std::vector<const SampledType*> chosen_types(const Report& report) const;
  [[noreturn]] void refuse_name(std::string_view asked,
                                std::span<const SampledType* const> types) const;
  [[nodiscard]] MemberUse use_of(std::span<const u32> sites, const Tally& whole,
                                 const ThreadsOfSites& threads) const;
  TypeLayout describe(const SampledType& type, const Report& report, UseFinder& finder,
                      const ThreadsOfSites& threads) const;

  const ReportRequest& request_;
  u32 run_ = 0;
  bool notes_threads_ = true;
  CodeSites sites_;
  std::vector<u32> site_types_;
  std::multimap<std::string_view, u32> types_by_name_;
  std::vector<SampledType> types_;
  SweepDetector sweeps_;
  KeyIndex site_threads_{2};  // site; run and tid
  std::vector<u64> site_thread_samples_;
};

void LayoutStudy::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) {
    const bool is_scattered = sweeps_.is_scattered(*sample);
    const u32 site = sites_.add(run_, *sample);
    if (site == CodeSites::no_site) continue;
    if (site == site_types_.size()) site_types_.push_back(type_of_new_site(site));
    if (site_types_[site] == no_type) continue;
    if (is_scattered) ++types_[site_types_[site]].scattered_samples;
    const u64 run = u64{run_} << 32;
    if (notes_threads_ && has(*sample, AT_HAS_TID)) {
      const std::size_t pair =
          site_threads_.index_of(std::array{u64{site}, run | sample->tid}.data());
      site_thread_samples_.resize(site_threads_.size());
      site_thread_samples_[pair] += count_of(*sample);
    }
    if (has(*sample, AT_HAS_ADDR) && !has(*sample, AT_IS_ROW))
      types_[site_types_[site]].objects.add(run | sample->pid, sample->addr,
                                            sites_.all()[site].in_record);
  }
}

u32 LayoutStudy::type_of_new_site(u32 number) {
  const CodeSite& site = sites_.all()[number];
  if (site.in_record.record == nullptr) return no_type;
  const std::string_view name = site.place.accessed.type;
  auto [known, end] = types_by_name_.equal_range(name);
  known = std::find_if(known, end, [&](const auto& entry) {
    const CodeSite& first = sites_.all()[types_[entry.second].sites[0]];
    return is_one_record(*first.in_record.record, *site.in_record.record);
  });
  if (known == end) {
    known = types_by_name_.emplace(name, static_cast<u32>(types_.size()));
    types_.push_back({name});
  }
  types_[known->second].sites.push_back(number);
  return known->second;
}

Tally LayoutStudy::tally_of(const SampledType& type) const {
  Tally tally;
  for (const u32 site : type.sites) tally += sites_.all()[site].counts.tally;
  return tally;
}

void LayoutStudy::refuse_name(std::string_view asked,
                              std::span<const SampledType* const> types) const {
  const bool is_sampled = std::ranges::any_of(
      sites_.all(), [&](const CodeSite& site) { return goes_by(site.place.accessed.type, asked); });
  std::vector<std::string_view> names;
  for (const SampledType* type : types) names.push_back(type->name);
  throw usage_error(
      is_sampled ? fmt::format("'{}' is not one of the program's own structs or classes", asked)
                 : fmt::format("no sample falls on a type '{}'", asked),
      names.empty()
          ? "addrtop report --by type,untyped tells why samples have no such type"
          : fmt::format("the hottest that --layout can draw are {}", list_hottest(names)));
}

std::vector<const SampledType*> LayoutStudy::chosen_types(const Report& report) const {
  std::vector<std::pair<double, const SampledType*>> ranked;
  for (const SampledType& type : types_)
    ranked.emplace_back(-tally_of(type).measure(report.sort), &type);
  std::ranges::sort(ranked);
  std::vector<const SampledType*> types;
  for (const auto& [measure, type] : ranked) types.push_back(type);

  std::string_view asked = trim(request_.name_for(ReportRequest::Subject::layouts));
  if (starts_with_any(asked, {"struct ", "class ", "union "}))
    asked.remove_prefix(asked.find(' ') + 1);
  if (asked.empty() || report.outcome.totals.kept == 0) return types;
  std::vector<const SampledType*> named;
  const bool is_exact = types_by_name_.contains(asked);
  std::ranges::copy_if(types, std::back_inserter(named), [&](const SampledType* type) {
    return is_exact ? type->name == asked : goes_by(type->name, asked);
  });
  if (named.empty()) refuse_name(asked, types);
  return named;
}

MemberUse LayoutStudy::use_of(std::span<const u32> sites, const Tally& whole,
                              const ThreadsOfSites& threads) const {
  MemberUse use;
  std::set<u64> tids;
  std::map<std::string_view, double> by_function;
  for (const u32 number : sites) {
    const CodeSite& site = sites_.all()[number];
    use.counts += site.counts;
    for (const auto& [tid, samples] : threads[number]) tids.insert(tid);
    by_function[site.place.function] += site.counts.tally.measure(request_.sort);
  }
  use.share = share_of(use.counts.tally.measure(request_.sort), whole.measure(request_.sort));
  use.threads = tids.size();
  for (const auto& [function, measure] : by_function) use.functions.push_back(function);
  std::ranges::stable_sort(use.functions, std::greater(),
                           [&](std::string_view function) { return by_function[function]; });
  return use;
}

TypeLayout LayoutStudy::describe(const SampledType& type, const Report& report, UseFinder& finder,
                                 const ThreadsOfSites& threads) const {
  const CodeSite& first = sites_.all()[type.sites[0]];
  BinaryNames& binary = *first.in_binary.binary;
  TypeLayout described{type.name, binary.path(),
                       layout::read_record(*binary.program(), *first.in_record.record),
                       tally_of(type)};
  layout::Record& record = described.record;
  if (starts_with_any(file_name_of(binary.path()), {"libc.so", "ld-linux", "libstdc++."}))
    record.fixed_because = "it belongs to the standard library";
  described.share =
      share_of(described.tally.measure(report.sort), report.whole.measure(report.sort));

  std::vector<std::map<std::string_view, std::vector<u32>>> by_field(record.fields.size());
  std::map<std::string_view, std::size_t> fields_by_member;
  std::vector<u32> unplaced;
  SamplesByThread by_thread;
  for (const u32 number : type.sites) {
    const CodeSite& site = sites_.all()[number];
    const auto field = field_of(record, site);
    (field ? by_field[*field][site.place.accessed.member] : unplaced).push_back(number);
    if (!field) continue;
    fields_by_member[site.place.accessed.member] = *field;
    for (const auto& [tid, samples] : threads[number])
      by_thread.try_emplace(tid, record.fields.size()).first->second[*field] += samples;
  }
  described.unplaced = use_of(unplaced, described.tally, threads);
  for (std::size_t field = 0; field < by_field.size(); ++field) {
    std::vector<u32> all;
    std::vector<MemberUse> parts;
    const std::string own = fmt::format("{}.{}", type.name, record.fields[field].name);
    for (const auto& [member, sites] : by_field[field]) {
      all.insert(all.end(), sites.begin(), sites.end());
      const bool is_deeper =
          !member.starts_with(own) || member.find('.', own.size()) != std::string_view::npos;
      if (is_deeper) parts.emplace_back(use_of(sites, described.tally, threads)).member = member;
    }
    std::ranges::stable_sort(parts, std::greater(), &MemberUse::share);
    described.fields.push_back(
        {use_of(all, described.tally, threads), std::move(parts), !all.empty()});
  }

  // A page fault tells which member was touched first, and nothing of cache lines.
  if (source_of(report.info).measure == Measure::faults) return described;
  const layout::Usage usage{finder.uses_of(record, type.sites), request_.grouping.line_size};
  for (const layout::Use& use : usage.uses) {
    for (const layout::Touch& touch : use.touches) described.fields[touch.field].is_used = true;
  }
  described.outgrows_cache = type.objects.outgrow_cache(report.info.host);
  described.is_packed = type.objects.are_packed(record.size);
  if (!record.fixed_because.empty() || usage.uses.empty()) return described;
  // To bring fields together that threads share falsely would make that worse.
  if (const auto parting = report.sharing ? parting_of(described, *report.sharing, fields_by_member)
                                          : std::nullopt) {
    described.proposals.push_back(
        layout::propose_padding(record, usage, parting->fields, parting->bytes));
    return described;
  }
  if (keeps_threads_apart(described, by_thread, usage.line_size)) {
    record.fixed_because = "threads use it, and might share a line if its members were closer";
    return described;
  }
  if (auto order = layout::propose_order(record, usage))
    described.proposals.push_back(std::move(*order));
  // After a lookup, a caller finds the rest of a small object in the cache. No sample shows that
  // use, and a split would make it miss.
  const bool is_swept = 4 * type.scattered_samples < described.tally.samples;
  const bool may_split = described.is_packed && (is_swept || record.size > usage.line_size);
  if (auto split = may_split ? layout::propose_split(record, usage) : std::nullopt)
    described.proposals.push_back(std::move(*split));
  return described;
}

void LayoutStudy::add_to(Report& report) const {
  const bool is_subject = report.subject == ReportRequest::Subject::layouts;
  LayoutReport layouts{.line_size = request_.grouping.line_size,
                       .is_listed = is_subject || request_.has_pictures};
  std::vector<const SampledType*> types = chosen_types(report);
  if (is_subject) report.row_count = types.size();
  keep_first(types, is_subject ? request_.top : most_layouts_of_page);

  const double whole = report.whole.measure(report.sort);
  for (const CodeSite& site : sites_.all()) {
    if (site.place.accessed.untyped == Untyped::no_dwarf)
      layouts.share_without_dwarf += share_of(site.counts.tally.measure(report.sort), whole);
  }
  if (!notes_threads_ && report.subject == ReportRequest::Subject::layouts) {
    report.outcome.warnings.emplace_back(
        "to save memory, only the threads of the first files were counted; all samples were");
  }
  ThreadsOfSites threads(sites_.all().size());
  for (std::size_t pair = 0; pair < site_threads_.size(); ++pair)
    threads[site_threads_.key(pair)[0]][site_threads_.key(pair)[1]] = site_thread_samples_[pair];
  UseFinder finder(sites_.all(), measures_time(report.info), report.sort);
  for (const SampledType* type : types) {
    const double share = share_of(tally_of(*type).measure(report.sort), whole);
    if (layouts.is_listed || share >= least_share_of_unlisted_layout)
      layouts.types.push_back(describe(*type, report, finder, threads));
  }
  report.layouts = std::make_shared<LayoutReport>(std::move(layouts));
}

}  // namespace

std::unique_ptr<Study> study_layouts(const StudyContext& context) {
  const ReportRequest& request = context.request;
  const bool is_subject = request.subject == ReportRequest::Subject::layouts;
  if (is_subject) require_instructions(context.info, request, "--layout");
  if (!is_subject && (!request.wants_advice() || !tells_instructions(context.info, request)))
    return nullptr;
  return std::make_unique<LayoutStudy>(context);
}

}  // namespace addrtop
