#include "top/recent_samples.h"

#include <fmt/format.h>

#include "analysis/report_maker.h"
#include "model/error.h"
#include "model/units.h"
#include "views/topic.h"

namespace addrtop::top {
namespace {

constexpr std::size_t most_recent_samples = 20'000;
constexpr std::size_t most_samples_of_part = 4096;
constexpr u64 longest_window = 20 * ns_per_second;
constexpr std::size_t listings_on_page = 3;

// Chains and registers take much room. Topics read only the user code that called the kernel.
void keep_sample(SampleBuffer& kept, const Sample& sample) {
  constexpr std::size_t most_extra_words = row_extra_words + 6;
  const std::span<const u64> extra = extra_words(sample);
  const std::size_t of_row = has(sample, AT_IS_ROW) ? row_extra_words : 0;
  std::array<u64, most_extra_words> words{};
  std::size_t used = std::min(of_row, extra.size());
  std::copy_n(extra.begin(), used, words.begin());
  for (const at_extra_kind kind : {AT_EXTRA_PHYS_ADDR, AT_EXTRA_NODE}) {
    if (const auto value = extra_value(sample, kind)) {
      words[used++] = at_extra_header(kind, 1);
      words[used++] = *value;
    }
  }
  if (const auto chain = extra_block(sample, AT_EXTRA_USER_CHAIN);
      has(sample, AT_IN_KERNEL) && !chain.empty()) {
    words[used++] = at_extra_header(AT_EXTRA_USER_CHAIN, 1);
    words[used++] = chain[0];
  }
  kept.add(sample, std::span(words).first(used));
}

std::string advice_page(const Report& report) {
  std::string text;
  for (const Advice& advice : list_advice(report))
    append_paragraph(text += '\n', describe_advice(advice));
  if (text.empty())
    append_paragraph(text += '\n',
                     "No advice: these samples show no change that is likely to gain much.");
  for (const Topic* topic : topics) {
    if (topic->append_summary != nullptr) topic->append_summary(text, report);
  }
  return text;
}

}  // namespace

RecentSamples::Names RecentSamples::names_of(const Sample& sample) const {
  return {processes_.name(Field::object, sample), processes_.name(Field::function, sample)};
}

void RecentSamples::add(SampleBatch batch) {
  for (const Sample* sample : batch) {
    if (current_.seen++ % current_.stride != 0) continue;
    keep_sample(current_.samples, *sample);
    current_.names.push_back(names_of(*sample));
    if (current_.names.size() == most_samples_of_part) thin_out_current();
  }
}

void RecentSamples::thin_out_current() {
  SampleBuffer kept;
  const SampleBatch all = current_.samples.batch();
  for (std::size_t index = 0; index < all.size(); index += 2) {
    kept.add(*all[index]);
    current_.names[index / 2] = current_.names[index];
  }
  current_.names.resize(kept.size());
  current_.samples = std::move(kept);
  current_.stride *= 2;
}

void RecentSamples::add(const ProcessEvent& event) {
  if (event.kind == ProcessEvent::Kind::usage) current_.usage.push_back(event);
}

void RecentSamples::end_interval(const Interval& interval) {
  current_.from = interval.elapsed - interval.length;
  current_.to = interval.elapsed;
  parts_.push_back(std::exchange(current_, {}));
  std::size_t samples = 0;
  for (const Part& part : parts_) samples += part.names.size();
  while (parts_.size() > 1 && (samples > most_recent_samples ||
                               interval.elapsed - parts_.front().from > longest_window)) {
    samples -= parts_.front().names.size();
    parts_.pop_front();
  }
}

void RecentSamples::clear() {
  parts_.clear();
  current_ = {};
}

// The process table has moved on since the samples were taken. An address or an ip that has
// another name is left out, so that nothing is put down to what lies there now.
template <typename Use>
void RecentSamples::with_report(const Question& question, const Use& use) {
  const bool is_ranking = question.subject == ReportRequest::Subject::keys;
  ReportRequest request{.subject = question.subject,
                        .subject_name = question.name,
                        .grouping = setup_.grouping,
                        .top = is_ranking ? 0 : listings_on_page};
  request.grouping.keys = is_ranking ? Fields{Field::object, Field::function} : Fields{};
  ReportMaker maker(request, setup_.info, processes_);
  maker.begin(setup_.info, {});
  SampleBuffer replayed;
  Outcome outcome;
  for (Part& part : parts_) {
    replayed.clear();
    const SampleBatch kept = part.samples.batch();
    for (std::size_t index = 0; index < kept.size(); ++index) {
      const Names now = names_of(*kept[index]);
      Sample& sample = replayed.add(*kept[index], extra_words(*kept[index]));
      sample.period *= part.stride;
      outcome.totals.kept += count_of(sample);
      if (now.object && now.object != part.names[index].object) {
        sample.flags &= static_cast<u16>(~u32{AT_HAS_ADDR});
        sample.addr = 0;
      }
      if (now.function != part.names[index].function) {
        sample.flags &= static_cast<u16>(~u32{AT_HAS_IP});
        sample.ip = 0;
      }
      if (const auto name = index == 0 || kept[index - 1]->pid != sample.pid
                                ? processes_.process_name(sample)
                                : std::nullopt) {
        maker.on_process_event({.kind = ProcessEvent::Kind::rename,
                                .pid = sample.pid,
                                .tid = sample.pid,
                                .name = std::string(processes_.names().text(*name))});
      }
    }
    maker.on_samples(replayed.batch());
    for (const ProcessEvent& event : part.usage) maker.on_process_event(event);
  }
  maker.on_end(outcome);
  use(maker.report());
}

Answer RecentSamples::answer(const Question& question) {
  Answer answer{question};
  try {
    with_report(question, [&](const Report& report) {
      const u64 samples = report.outcome.totals.kept;
      if (samples == 0) return append_paragraph(answer.text, "No recent samples.");
      answer.heading = fmt::format("From {} samples in the {} up to +{}", format_count(samples),
                                   format_time(parts_.back().to - parts_.front().from),
                                   format_time(parts_.back().to));
      const Topic* topic = topic_of(question.subject);
      topic != nullptr ? topic->append_text(answer.text, report)
                       : void(answer.text = advice_page(report));
    });
  } catch (const Error& error) {
    answer.text.clear();
    append_paragraph(answer.text, fmt::format("Not shown: {}; {}.", error.what(), error.fix()));
  }
  return answer;
}

const std::string& RecentSamples::leading_advice() {
  // The pause grows with the cost, which then stays near 0.2% of a core.
  constexpr u64 pause_for_each_ns = 500;
  constexpr u64 shortest_pause = 2 * ns_per_second;
  constexpr u64 longest_pause = 15 * ns_per_second;
  if (parts_.empty() || parts_.back().to < next_advice_ || setup_.info.aggregated) return advice_;
  const u64 start = now(CLOCK_THREAD_CPUTIME_ID);
  with_report({}, [this](const Report& report) {
    const std::vector<Advice> advice = list_advice(report);
    advice_ = advice.empty() ? "" : describe_advice(advice[0]);
  });
  const u64 cost = now(CLOCK_THREAD_CPUTIME_ID) - start;
  const u64 elapsed = parts_.back().to;
  // Early in a run the samples double quickly, and so may the advice change.
  next_advice_ = elapsed + std::clamp(std::min(pause_for_each_ns * cost, elapsed), shortest_pause,
                                      longest_pause);
  return advice_;
}

}  // namespace addrtop::top
