// The source and the instructions of the hottest functions, with their samples.
#include <fmt/format.h>

#include <set>

#include "analysis/layout/annotation.h"
#include "analysis/layout/source_files.h"
#include "analysis/study.h"
#include "decode/disassembly.h"
#include "decode/function_code.h"
#include "model/error.h"
#include "model/text.h"
#include "symbols/binary_names.h"

namespace addrtop {
namespace {

constexpr std::size_t most_functions_of_page = 8;
// A longer function is listed only around its samples, with so many instructions on either side.
constexpr u32 longest_whole_listing = 48;
constexpr u32 instructions_of_context = 4;
// Unless the function was asked for by name, an instruction needs this share of it to be listed.
constexpr double least_annotated_share = 0.01;

// The samples in one compiled function, with all that was inlined into it.
struct SampledFunction {
  std::string_view name;
  BinaryNames* binary = nullptr;  // null where the code cannot be had
  std::vector<const CodeSite*> sites{};
  Tally tally{};
};

u64 address_of(const CodeSite& site) {
  const auto& [names, offset] = site.in_binary;
  const Binary* binary = names ? names->binary() : nullptr;
  return binary != nullptr ? binary->address_of(offset).value_or(offset) : site.place.ip;
}

class Annotator {
 public:
  Annotator(const SampledFunction& function, const NamePool& names, SortBy sort, double least_share)
      : function_(function), names_(names), sort_(sort), least_share_(least_share) {}

  AnnotatedFunction annotate() && {
    result_ = {.name = function_.name, .tally = function_.tally};
    if (function_.binary != nullptr) {
      list_code(*function_.binary);
    } else {
      list_samples();
    }
    result_.unlisted_share = share_of_part(unlisted_);
    return std::move(result_);
  }

 private:
  [[nodiscard]] double share_of_part(const Tally& part) const {
    return share_of(part.measure(sort_), function_.tally.measure(sort_));
  }

  void count(u64 address, const CodeSite& site) {
    AnnotatedInstruction& row = sampled_[address];
    row.address = address;
    row.function = site.place.function;
    row.srcline = site.place.srcline;
    if (row.accessed.member.empty()) row.accessed = site.place.accessed;
    row.counts += site.counts;
    row.share = share_of_part(row.counts.tally);
  }

  void list_samples() {
    const CodePlace& first = function_.sites[0]->place;
    result_.binary = first.binary;
    for (const CodeSite* site : function_.sites)
      count(first.binary.empty() ? site->place.ip : site->place.file_offset, *site);
    for (auto& [address, row] : sampled_) {
      if (row.share < least_share_) unlisted_ += row.counts.tally;
      if (row.share >= least_share_) result_.instructions.push_back(std::move(row));
    }
    result_.notes.emplace_back(first.binary.empty()
                                   ? "A recording does not hold the code of the kernel or of a "
                                     "JIT, so only the samples are listed."
                                   : "Its code cannot be read from the binary, so only the samples "
                                     "are listed, by file offset.");
  }

  // A function may lie in several parts, as when the compiler has moved its cold code away.
  void list_code(BinaryNames& names) {
    Binary& binary = *names.binary();
    result_.binary = names.path();
    decode::DecodedFunctions decoded(binary);
    std::map<u64, std::set<u32>> parts;  // the sampled instructions, by the start of their part
    for (const CodeSite* site : function_.sites) {
      const u64 byte = address_of(*site) - (site->follows_access ? 1 : 0);
      const decode::FunctionCode* code = decoded.function_at(byte);
      if (code == nullptr) {
        unlisted_ += site->counts.tally;
        continue;
      }
      const u32 index = code->count_before(byte + 1) - 1;
      parts[code->start()].insert(index);
      count(code->start() + code->offset_of(index), *site);
    }
    if (parts.empty()) {
      unlisted_ = {};
      return list_samples();
    }
    SourceFiles sources(binary.file().fd());
    for (const auto& [start, sampled] : parts) {
      const decode::FunctionCode& code = *decoded.function_at(start);
      std::optional<u32> previous;
      for (const u32 index : listed_in(code, sampled)) {
        AnnotatedInstruction& row =
            result_.instructions.emplace_back(describe(names, code, index, sources));
        row.follows_gap =
            previous ? index != *previous + 1 : index != 0 || result_.instructions.size() > 1;
        previous = index;
      }
    }
    for (const auto& [address, row] : sampled_) unlisted_ += row.counts.tally;
    result_.notes = sources.notes();
  }

  [[nodiscard]] std::set<u32> listed_in(const decode::FunctionCode& code,
                                        const std::set<u32>& sampled) const {
    const u32 reach = code.size() <= longest_whole_listing ? code.size() : instructions_of_context;
    std::set<u32> listed;
    for (const u32 index : sampled) {
      if (sampled_.at(code.start() + code.offset_of(index)).share < least_share_) continue;
      for (u32 near = index - std::min(index, reach); near <= index + reach && near < code.size();
           ++near)
        listed.insert(near);
    }
    return listed;
  }

  // Takes the instruction's samples out of those that are still to be listed.
  AnnotatedInstruction describe(BinaryNames& names, const decode::FunctionCode& code, u32 index,
                                SourceFiles& sources) {
    const u64 address = code.start() + code.offset_of(index);
    auto sampled = sampled_.extract(address);
    AnnotatedInstruction row =
        sampled ? std::move(sampled.mapped()) : AnnotatedInstruction{address};
    const decode::Instruction instruction = code.instruction(index);
    row.text =
        decode::disassemble(code.isa(), code.bytes().subspan(code.offset_of(index)), address);
    if (row.text.empty()) row.text = "(unknown)";
    const u64 target = address + static_cast<u64>(instruction.target);
    if (const auto callee =
            instruction.target != 0 ? names.function_starting_at(target) : std::nullopt)
      row.text += fmt::format(" {}", names_.text(*callee));

    const u64 offset = names.binary()->offset_of_code(address).value_or(0);
    const BinaryNames::Code& place = names.code_at(offset);
    row.function = names_.text(place.function);
    const auto frame = std::ranges::find(place.frames, place.function, &Frame::function);
    const bool has_line = frame != place.frames.end() && frame->file && frame->line != 0;
    row.srcline = has_line ? names_.text(place.srcline) : std::string_view();
    if (has_line) row.source = sources.line(std::string(names_.text(*frame->file)), frame->line);

    const AccessName access = names.access_at(offset, AT_IP_ACCESSES).name;
    const auto text_of_id = [&](std::optional<u32> id) {
      return id ? names_.text(*id) : std::string_view();
    };
    row.accessed = {text_of_id(access.type), text_of_id(access.member), access.untyped};
    return row;
  }

  const SampledFunction& function_;
  const NamePool& names_;
  SortBy sort_;
  double least_share_;
  std::map<u64, AnnotatedInstruction> sampled_;
  Tally unlisted_;
  AnnotatedFunction result_;
};

class AnnotationStudy final : public Study {
 public:
  explicit AnnotationStudy(const StudyContext& context)
      : request_(context.request), names_(context.processes.names()), sites_(context.processes) {}

  void begin(const RunInfo& /*info*/, u32 run, std::string_view /*input*/) override { run_ = run; }
  void on_samples(SampleBatch batch) override {
    for (const Sample* sample : batch) sites_.add(run_, *sample);
  }
  void add_to(Report& report) const override;

 private:
  [[nodiscard]] std::string_view compiled_function_of(const CodeSite& site) const;
  template <typename Test>
  [[nodiscard]] std::vector<SampledFunction> functions_with(const Test& is_chosen) const;
  [[nodiscard]] std::vector<SampledFunction> functions_named(std::string_view asked) const;

  const ReportRequest& request_;
  const NamePool& names_;
  u32 run_ = 0;
  CodeSites sites_;
};

std::string_view AnnotationStudy::compiled_function_of(const CodeSite& site) const {
  const auto& [binary, offset] = site.in_binary;
  const std::optional<u32> name =
      binary ? binary->code_at(offset).frames.back().function : std::nullopt;
  if (name) return names_.text(*name);
  return site.place.function.empty() ? "(unknown)" : site.place.function;
}

// The hottest first.
template <typename Test>
std::vector<SampledFunction> AnnotationStudy::functions_with(const Test& is_chosen) const {
  std::map<std::tuple<std::string_view, std::string_view, BinaryNames*>, SampledFunction> by_name;
  for (const CodeSite& site : sites_.all()) {
    const std::string_view name = is_chosen(site);
    if (name.empty()) continue;
    BinaryNames* binary = site.in_binary.binary.get();
    if (binary != nullptr && binary->binary() == nullptr) binary = nullptr;
    SampledFunction& function =
        by_name.try_emplace({name, site.place.binary, binary}, SampledFunction{name, binary})
            .first->second;
    function.sites.push_back(&site);
    function.tally += site.counts.tally;
  }
  std::vector<SampledFunction> functions;
  for (auto& [key, function] : by_name) functions.push_back(std::move(function));
  std::ranges::stable_sort(functions, std::greater(), [this](const SampledFunction& function) {
    return function.tally.measure(request_.sort);
  });
  return functions;
}

// An inlined function has the samples of all its copies. A whole name wins over a part of one.
std::vector<SampledFunction> AnnotationStudy::functions_named(std::string_view asked) const {
  // The names of functions have no template arguments or parameters.
  const std::string_view plain =
      asked.substr(0, asked.find(".(") == std::string_view::npos ? asked.find_first_of("<(", 1)
                                                                 : std::string_view::npos);
  for (const bool is_exact : {true, false}) {
    const auto matches = [&](std::string_view name) {
      return is_exact ? name == asked : goes_by(name, asked) || goes_by(name, plain);
    };
    std::vector<SampledFunction> functions = functions_with([&](const CodeSite& site) {
      if (const auto& [binary, offset] = site.in_binary; binary) {
        for (const Frame& frame : binary->code_at(offset).frames) {
          if (frame.function && matches(names_.text(*frame.function)))
            return names_.text(*frame.function);
        }
      }
      return matches(site.place.function) ? site.place.function : std::string_view();
    });
    if (!functions.empty()) return functions;
  }
  return {};
}

void AnnotationStudy::add_to(Report& report) const {
  const bool is_subject = report.subject == ReportRequest::Subject::annotation;
  const std::string_view asked = trim(request_.name_for(ReportRequest::Subject::annotation));
  const auto all_functions = [this] {
    return functions_with([this](const CodeSite& site) { return compiled_function_of(site); });
  };
  std::vector<SampledFunction> functions = asked.empty() ? all_functions() : functions_named(asked);
  if (functions.empty() && !asked.empty() && report.outcome.totals.kept != 0) {
    std::vector<std::string_view> names;
    for (const SampledFunction& function : all_functions()) names.push_back(function.name);
    throw usage_error(fmt::format("no sample falls in a function '{}'", asked),
                      names.empty() ? "record with a source whose samples have an ip"
                                    : fmt::format("the hottest are {}", list_hottest(names)));
  }
  Annotation annotation;
  if (is_subject) report.row_count = functions.size();
  keep_first(functions, is_subject ? request_.top : most_functions_of_page);
  for (const SampledFunction& function : functions) {
    const double least_share = asked.empty() || !is_subject ? least_annotated_share : 0;
    annotation.functions.push_back(
        Annotator(function, names_, report.sort, least_share).annotate());
    annotation.functions.back().share =
        share_of(function.tally.measure(report.sort), report.whole.measure(report.sort));
  }
  report.annotation = std::make_shared<Annotation>(std::move(annotation));
}

}  // namespace

std::unique_ptr<Study> study_annotation(const StudyContext& context) {
  const ReportRequest& request = context.request;
  const bool is_subject = request.subject == ReportRequest::Subject::annotation;
  if (is_subject) require_instructions(context.info, request, "--annotate");
  if (!is_subject && (!request.has_pictures || !tells_instructions(context.info, request)))
    return nullptr;
  return std::make_unique<AnnotationStudy>(context);
}

}  // namespace addrtop
