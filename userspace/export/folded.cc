// One line for each stack: "thread;outermost;...;innermost weight".
#include "export/exporters.h"
#include "model/error.h"
#include "model/text.h"

namespace addrtop {
namespace {

// No name has these ids.
constexpr u32 unknown_id = ~u32{0};
constexpr u32 incomplete_id = unknown_id - 1;

class FoldedExporter final : public Sink {
 public:
  explicit FoldedExporter(const ExportJob& job)
      : processes_(job.processes),
        output_(job.output),
        weighing_(job.weighing),
        has_instructions_(tells(job.info, Field::ip)),
        has_threads_(tells(job.info, Field::comm)) {}

  void on_samples(SampleBatch batch) override {
    for (const Sample* sample : batch) {
      key_.clear();
      if (has_instructions_) {
        for_each_instruction(*sample, [&](u64 address) { add_functions(sample->pid, address); });
      }
      if (key_.empty())
        key_.push_back(processes_.name(Field::function, *sample).value_or(unknown_id));
      if (is_incomplete(*sample)) key_.push_back(incomplete_id);
      if (has_threads_) key_.push_back(processes_.thread_name(*sample).value_or(unknown_id));
      counts_[key_].add(*sample);
      all_.add(*sample);
    }
  }

  void on_end(const Outcome& /*outcome*/) override {
    std::vector<const Counts::value_type*> stacks;
    stacks.reserve(counts_.size());
    for (const auto& stack : counts_) stacks.push_back(&stack);
    const auto text = [this](u32 id) { return text_of(id); };
    std::ranges::sort(stacks, [&text](const auto* left, const auto* right) {
      return std::ranges::lexicographical_compare(left->first.rbegin(), left->first.rend(),
                                                  right->first.rbegin(), right->first.rend(), {},
                                                  text, text);
    });
    for (const auto* stack : stacks) {
      if (const u64 weight = stack->second.value(weighing_, all_); weight != 0)
        write_line(stack->first, weight);
    }
    output_.flush();
  }

 private:
  using Counts = std::unordered_map<PathKey, StackSums, PathHash>;

  void add_functions(u32 pid, u64 address) {
    const auto frames = processes_.frames(pid, address);
    if (frames.empty()) key_.push_back(unknown_id);
    for (const Frame& frame : frames) key_.push_back(frame.function.value_or(unknown_id));
  }

  [[nodiscard]] std::string_view text_of(u32 id) const {
    if (id == incomplete_id) return incomplete_frame;
    return id == unknown_id || processes_.names().text(id).empty() ? unknown_frame
                                                                   : processes_.names().text(id);
  }

  void write_line(const PathKey& key, u64 weight) {
    std::string line;
    for (auto id = key.rbegin(); id != key.rend(); ++id) {
      std::string name = printable(text_of(*id));
      std::ranges::replace(name, ';', ':');
      // Readers take two numbers at the end of a line for a comparison of two profiles.
      const std::size_t space = name.find_last_not_of("0123456789.");
      if (space != std::string::npos && name[space] == ' ') name[space] = '_';
      line.append(line.empty() ? "" : ";").append(name);
    }
    output_.append(line.append(" ").append(std::to_string(weight)).append("\n"));
  }

  const ProcessTable& processes_;
  Output& output_;
  Weighing weighing_;
  bool has_instructions_;
  bool has_threads_;
  PathKey key_;  // innermost first
  Counts counts_;
  StackSums all_;
};

void check_counts_tell_code(const RunInfo& info, const std::string& holds) {
  if (tells(info, Field::ip)) return;
  throw usage_error(holds + ", which tell no code to fold",
                    "record without --by, or with function or ip among its keys");
}

}  // namespace

constinit const ExportFormat folded_format{.name = "folded",
                                           .help = "stacks for flame graphs",
                                           .usual_path = "-",
                                           .make = make_exporter<FoldedExporter>,
                                           .check_counts = check_counts_tell_code,
                                           .weighs_stacks = true};

}  // namespace addrtop
