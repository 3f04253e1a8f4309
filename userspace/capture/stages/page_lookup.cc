#include "capture/stages/page_lookup.h"

#include <bit>

#include "capture/stages/recent_answers.h"
#include "model/clock.h"
#include "system/errand_thread.h"
#include "system/pages.h"

namespace addrtop {
namespace {

using Effort = PageLookups::Effort;

// Either ration costs about 1% of one CPU when it is used up.
constexpr u64 sizes_per_second = 10'000;
constexpr u64 nodes_per_second = 50'000;
// Turning to another process costs as much as this many answers.
constexpr u64 cost_of_process = 8;

// The kernel answers under the lock of the process's mappings, which a munmap() among busy threads
// can keep for a fifth of a second. This is how long the rings can wait, at the rate of `batch`.
u64 patience_for(SampleBatch batch) {
  constexpr u64 samples_meanwhile = 4096;
  constexpr u64 least = 8'000'000;
  constexpr u64 most = 100'000'000;
  if (batch.size() < 2 || batch.back()->time < batch[0]->time) return most;
  const u64 gap = std::min((batch.back()->time - batch[0]->time) / (batch.size() - 1), most);
  return std::clamp(gap * samples_meanwhile, least, most);
}

// How many more questions the kernel may be asked.
class QuestionRation {
 public:
  QuestionRation(Effort effort, u64 per_second)
      : per_period_(effort == Effort::full ? ~u64{0} : per_second / periods_per_second) {}

  void renew(u64 time) {
    if (periods_.is_due(time)) left_ = per_period_;
  }
  [[nodiscard]] u64 left() const { return is_held_ ? 0 : left_; }
  // While it is held, it allows nothing and loses nothing.
  void hold(bool is_held) { is_held_ = is_held; }
  void spend(u64 questions) { left_ -= std::min(left_, questions + cost_of_process); }

 private:
  static constexpr u64 periods_per_second = 25;

  u64 per_period_;
  u64 left_ = per_period_;
  bool is_held_ = false;
  Cadence periods_{ns_per_second / periods_per_second};
};

class PageLookup final : public CaptureStage {
 public:
  PageLookup(const PageLookups& lookups, const HostFacts& host, Sink& next)
      : CaptureStage(next),
        finds_sizes_(lookups.sizes != Effort::none),
        finds_nodes_(lookups.nodes != Effort::none && host.node_cpus.size() > 1),
        is_hurried_(lookups.is_hurried),
        size_ration_(lookups.sizes, sizes_per_second),
        node_ration_(lookups.nodes, nodes_per_second) {
    // A reader knows the only node from the host, but rows of counts keep no address to ask about.
    if (lookups.nodes == Effort::full && host.node_cpus.size() == 1)
      only_node_ = static_cast<u32>(host.node_cpus[0].node);
  }

 private:
  static constexpr std::size_t samples_in_group = 8;

  // What has been found for one sample of the batch.
  struct Finding {
    u8 page_shift = 0;
    std::optional<u32> node{};

    [[nodiscard]] bool is_empty() const { return page_shift == 0 && !node; }
  };
  struct Question {
    u32 pid;
    u32 index;  // in the batch
    u64 address;
  };
  // Samples come in rows on one region, so the last look at `sizes_` mostly serves the next.
  struct LastSize {
    u64 piece = 0;
    u32 pid = 0;
    u8 shift = 0;
  };

  void on_samples(SampleBatch batch) override {
    time_ = now();
    size_ration_.renew(time_);
    node_ration_.renew(time_);
    hold_rations(errands_.is_busy() || time_ < waits_paid_until_);
    if (!finds_nodes_ && !only_node_) {
      if (batch.spread == nullptr) batch = copy_if_plain(batch);
      if (batch.spread != nullptr && complete_without_asking(batch))
        return Stage::on_samples(batch);
    }
    patience_ = patience_for(batch);
    findings_.assign(batch.size(), {});
    last_size_ = {};
    size_questions_.clear();
    node_questions_.clear();
    // Under a ration, the first samples of a batch must not always be those of the first CPU.
    const std::size_t first = batch.empty() ? 0 : at_mix(0, time_) % batch.size();
    for (std::size_t i = first; i < batch.size(); ++i) consider(*batch[i], i);
    for (std::size_t i = 0; i < first; ++i) consider(*batch[i], i);
    ask_by_process(size_questions_, sizes_, size_ration_, [this](auto own) { ask_sizes(own); });
    ask_by_process(node_questions_, nodes_, node_ration_,
                   [this, batch](auto own) { ask_nodes(own, batch); });
    pass_on(batch);
  }

  static bool is_in_process(const Sample& sample) {
    return has(sample, AT_HAS_ADDR) && sample.pid != 0 && !is_kernel_address(sample.addr);
  }

  [[nodiscard]] LastSize last_size_at(const Sample& sample) const {
    return {sizes_.piece_of(sample.addr), sample.pid,
            static_cast<u8>(sizes_.find(sample.pid, sample.addr, time_).value_or(0))};
  }

  [[gnu::always_inline]] void consider(const Sample& sample, std::size_t index) {
    if (!has(sample, AT_HAS_ADDR) || has(sample, AT_IS_ROW)) return;
    findings_[index].node = only_node_;
    if (!is_in_process(sample)) return;
    const Question question{sample.pid, static_cast<u32>(index), sample.addr};
    if (finds_sizes_ && sample.page_shift == 0) {
      if (sample.pid != last_size_.pid || sizes_.piece_of(sample.addr) != last_size_.piece)
        last_size_ = last_size_at(sample);
      findings_[index].page_shift = last_size_.shift;
      if (last_size_.shift == 0 && size_ration_.left() != 0) size_questions_.push_back(question);
    }
    if (finds_nodes_ && node_questions_.size() < node_ration_.left() &&
        !extra_value(sample, AT_EXTRA_PHYS_ADDR))
      node_questions_.push_back(question);
  }

  // Calls `ask` with each process's questions, and with one address of each piece in `addresses_`.
  template <typename Ask>
  void ask_by_process(std::vector<Question>& questions, const RecentAnswers& pieces,
                      QuestionRation& ration, const Ask& ask) {
    std::ranges::sort(questions, {}, [](const Question& question) {
      return std::pair{question.pid, question.address};
    });
    for (std::span<const Question> rest = questions; !rest.empty() && ration.left() != 0;) {
      addresses_.clear();
      places_.clear();
      for (const Question& question : rest) {
        const bool is_new = addresses_.empty() ||
                            pieces.piece_of(question.address) != pieces.piece_of(addresses_.back());
        if (question.pid != rest[0].pid || (is_new && addresses_.size() == ration.left())) break;
        if (is_new) addresses_.push_back(question.address);
        places_.push_back(addresses_.size() - 1);
      }
      ask(rest.first(places_.size()));
      ration.spend(addresses_.size());
      rest = rest.subspan(places_.size());
    }
  }

  void hold_rations(bool are_held) {
    size_ration_.hold(are_held);
    node_ration_.hold(are_held);
  }

  // Returns false if the answers are late. The members that `question` uses are then its own until
  // the thread is free, and without a ration nothing touches them.
  bool ask_kernel(std::function<void()> question) {
    if (!is_hurried_) {
      question();
      return true;
    }
    const u64 asked = now();
    const bool is_answered = errands_.run(std::move(question), std::chrono::nanoseconds(patience_));
    const u64 ended = now();
    // On busy CPUs each answer waits for the scheduler, and together they would hold up the rings.
    // So the waits get a part of our time, of which one patience can be saved up.
    constexpr u64 parts = 3;
    waits_paid_until_ = std::max(waits_paid_until_, ended - std::min(ended, parts * patience_)) +
                        parts * (ended - asked);
    hold_rations(!is_answered || ended < waits_paid_until_);
    return is_answered;
  }

  void ask_sizes(std::span<const Question> questions) {
    shifts_.resize(addresses_.size());
    if (std::exchange(has_missed_mappings_, false)) size_reader_.forget_all();
    if (!ask_kernel(
            [this, pid = questions[0].pid] { size_reader_.read(pid, addresses_, shifts_); }))
      return;
    for (std::size_t i = 0; i < questions.size(); ++i) {
      const u8 shift = findings_[questions[i].index].page_shift = shifts_[places_[i]];
      if (shift != 0) sizes_.put(questions[i].pid, questions[i].address, shift, time_);
    }
  }

  // Pages move between nodes, so an earlier answer serves only once the process is gone, and not
  // for a fault, which may have brought in another page.
  void ask_nodes(std::span<const Question> questions, SampleBatch batch) {
    found_nodes_.resize(addresses_.size());
    if (!ask_kernel([this, pid = questions[0].pid] {
          is_gone_ = find_nodes(pid, addresses_, found_nodes_) != 0;
        }))
      return;
    for (std::size_t i = 0; i < questions.size(); ++i) {
      const auto [pid, index, address] = questions[i];
      const u8 level = batch[index]->level;
      if (const int node = found_nodes_[places_[i]]; node >= 0) {
        findings_[index].node = static_cast<u32>(node);
        nodes_.put(pid, address, static_cast<u32>(node), time_);
      } else if (is_gone_ && level != AT_LEVEL_MINOR_FAULT && level != AT_LEVEL_MAJOR_FAULT) {
        findings_[index].node = nodes_.find(pid, address, time_);
      }
    }
  }

  // Samples without extra words are all of one size, and so are quick to copy.
  SampleBatch copy_if_plain(SampleBatch batch) {
    plain_.resize(std::max(plain_.size(), batch.size()));
    plain_batch_.resize(batch.size());
    Sample spread{};
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (batch[i]->extra_words != 0) return batch;
      plain_batch_[i] = &(plain_[i] = *batch[i]);
      add_differences(spread, *batch[0], *batch[i]);
    }
    SampleBatch copies(plain_batch_);
    copies.spread = &(plain_spread_ = spread);
    return copies;
  }

  // Gives the samples the sizes that are known. It stops, and returns false, at the first that
  // needs a question which the ration allows.
  bool complete_without_asking(SampleBatch editable) {
    if (!finds_sizes_ || editable.empty()) return true;
    const Sample& spread = *editable.spread;
    const Sample& first = *editable[0];
    const bool all_need_sizes = is_of_one_process(editable) && is_in_process(first) &&
                                (spread.flags | spread.page_shift | first.page_shift) == 0;
    return all_need_sizes ? complete_from_answers<true>(editable)
                          : complete_from_answers<false>(editable);
  }

  // Gives that size to the first samples, as far as they are in its piece, and returns how many. It
  // goes by groups, since on some CPUs a load waits until each earlier store has its address.
  static std::size_t give_size(SampleBatch editable, LastSize size, u32 piece_shift) {
    std::array<const Sample*, samples_in_group> group{};
    std::size_t done = 0;
    for (; done + group.size() <= editable.size(); done += group.size()) {
      u64 elsewhere = 0;
#pragma GCC unroll 8
      for (std::size_t i = 0; i < group.size(); ++i) {
        group[i] = editable[done + i];
        elsewhere |= group[i]->addr ^ size.piece << piece_shift;
      }
      if (elsewhere >> piece_shift != 0) break;
#pragma GCC unroll 8
      for (const Sample* sample : group) const_cast<Sample*>(sample)->page_shift = size.shift;
    }
    return done;
  }

  template <bool all_need_sizes>
  bool complete_from_answers(SampleBatch editable) {
    const bool may_ask = size_ration_.left() != 0;
    const u32 piece_shift = sizes_.piece_shift();
    LastSize last{.piece = ~u64{0}};
    u8 common_bits = 0xff;
    u8 any_bits = 0;
    for (std::size_t index = 0; index < editable.size(); ++index) {
      if (all_need_sizes && index % samples_in_group == 1)
        index += give_size(editable.subspan(index), last, piece_shift);
      if (index == editable.size()) break;
      const Sample* const sample = editable[index];
      if (!all_need_sizes && (sample->page_shift != 0 || !is_in_process(*sample))) {
        common_bits &= sample->page_shift;
        any_bits |= sample->page_shift;
        continue;
      }
      if (sample->addr >> piece_shift != last.piece || (!all_need_sizes && sample->pid != last.pid))
          [[unlikely]] {
        last = last_size_at(*sample);
        if (last.shift == 0 && may_ask) {
          editable.spread->page_shift = 0xff;
          return false;
        }
        common_bits &= last.shift;
        any_bits |= last.shift;
      }
      const_cast<Sample*>(sample)->page_shift = last.shift;
    }
    editable.spread->page_shift = any_bits ^ common_bits;
    return true;
  }

  void pass_on(SampleBatch batch) {
    if (std::ranges::all_of(findings_, &Finding::is_empty)) return Stage::on_samples(batch);
    completed_.clear();
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const Finding& finding = findings_[i];
      std::span<const u64> extra = extra_words(*batch[i]);
      if (finding.node &&
          extra.size() - extra_block(*batch[i], AT_EXTRA_TRACE).size() + 2 <= AT_MAX_EXTRA_WORDS) {
        extra_.assign({at_extra_header(AT_EXTRA_NODE, 1), *finding.node});
        extra_.insert(extra_.end(), extra.begin(), extra.end());
        extra = extra_;
      }
      Sample& sample = completed_.add(*batch[i], extra);
      if (finding.page_shift != 0) sample.page_shift = finding.page_shift;
    }
    Stage::on_samples(completed_.batch());
  }

  // An exec maps all its memory anew, so mappings are the only events that matter.
  void on_process_event(const ProcessEvent& event) override {
    if (event.kind == ProcessEvent::Kind::mapping && event.time != 0) {
      sizes_.forget(event.pid, event.start, event.length);
      nodes_.forget(event.pid, event.start, event.length);
      if (errands_.is_busy()) {
        has_missed_mappings_ = true;
      } else {
        size_reader_.forget(event.pid);
      }
    }
    Stage::on_process_event(event);
  }

  bool finds_sizes_;
  bool finds_nodes_;
  bool is_hurried_;
  std::optional<u32> only_node_;
  QuestionRation size_ration_;
  QuestionRation node_ration_;
  PageSizeReader size_reader_;
  RecentAnswers sizes_{size_reader_.region_shift()};
  RecentAnswers nodes_{static_cast<u32>(std::countr_zero(page_key_size))};
  bool has_missed_mappings_ = false;  // size_reader_ was busy when one came
  bool is_gone_ = false;              // the process that was last asked for nodes
  u64 time_ = 0;
  u64 patience_ = 0;
  u64 waits_paid_until_ = 0;
  LastSize last_size_;

  // The rest keeps its memory from batch to batch.
  std::vector<Finding> findings_;
  std::vector<Question> size_questions_;
  std::vector<Question> node_questions_;
  std::vector<u64> addresses_;
  std::vector<std::size_t> places_;  // of each question's answer
  std::vector<u8> shifts_;
  std::vector<int> found_nodes_;
  std::vector<u64> extra_;
  SampleBuffer completed_;
  std::vector<Sample> plain_;
  Sample plain_spread_{};
  std::vector<const Sample*> plain_batch_;
  ErrandThread errands_;  // last, since it uses the others
};

}  // namespace

std::unique_ptr<CaptureStage> make_page_lookup(const PageLookups& lookups, const HostFacts& host,
                                               Sink& next) {
  return std::make_unique<PageLookup>(lookups, host, next);
}

}  // namespace addrtop
