#include "capture/bpf/ring_shard.h"

#include "system/scheduling.h"

namespace addrtop {
namespace {

// If the capture's thread is held up, as by a slow disk, the shard stops reading after this much,
// and the rings count what is lost. Both are far more than comes between two checkpoints.
constexpr u64 most_unanswered_bytes = u64{256} << 20;
constexpr std::size_t most_unanswered_news = std::size_t{1} << 16;
// Real-time tasks may fill its CPUs. It then runs wherever we may.
constexpr std::chrono::milliseconds longest_pinned_wait{200};

}  // namespace

RingShard::RingShard(std::vector<LaneRing*> rings, std::vector<u32> cpus, bool recovers_addresses,
                     std::shared_ptr<Sink> sink)
    : rings_(std::move(rings)), recovers_addresses_(recovers_addresses), sink_(std::move(sink)) {
  for (LaneRing* ring : rings_) ring->watch(*loop_, 1);
  loop_->watch(doorbell_.fd(), 1);
  thread_ = std::thread([this, own_cpus = std::move(cpus)] {
    try {
      work(own_cpus);
    } catch (const std::exception&) {
      const std::lock_guard lock(mutex_);
      failure_ = std::current_exception();
      answered_.notify_one();
    }
  });
}

RingShard::~RingShard() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  doorbell_.ring();
  thread_.join();
}

void RingShard::set_factors(std::shared_ptr<const WeightFactors> factors) {
  const std::lock_guard lock(mutex_);
  latest_factors_ = std::move(factors);
}

void RingShard::ask(u64 settled_time) {
  {
    const std::lock_guard lock(mutex_);
    question_ = settled_time;
  }
  doorbell_.ring();
}

u64 RingShard::take_answer(Sink& sink) {
  {
    std::unique_lock lock(mutex_);
    const auto has_answered = [this] { return !question_ || failure_; };
    if (!answered_.wait_for(lock, longest_pinned_wait, has_answered)) {
      lift_confinement(thread_.native_handle());
      answered_.wait(lock, has_answered);
    }
    if (failure_) std::rethrow_exception(failure_);
  }
  if (!answer_.news.empty()) sink.on_samples(answer_.news.batch());
  answer_.news.clear();
  return std::exchange(answer_.samples, 0);
}

void RingShard::work(const std::vector<u32>& cpus) {
  ::pthread_setname_np(::pthread_self(), "addrtop-shard");
  confine_to(cpus);
  while (true) {
    loop_->wait(std::chrono::seconds(1));
    loop_->take_ready();
    std::unique_lock lock(mutex_);
    if (is_closing_) return;
    const std::optional<u64> question = question_;
    factors_ = latest_factors_;
    lock.unlock();
    if (question ||
        (bytes_read_ < most_unanswered_bytes && growing_.news.size() < most_unanswered_news)) {
      for (LaneRing* ring : rings_) growing_.samples += ring->drain(reader_, *this);
    }
    if (question) answer(*question);
    if (question == end_of_time) return;
  }
}

void RingShard::answer(u64 settled_time) {
  settled_time == end_of_time ? sink_->on_end({}) : sink_->on_checkpoint({{}, settled_time});
  // The capture looks after the processes that have samples lately, and a module can be replaced.
  owners_.fill(0);
  last_owner_ = bytes_read_ = 0;
  if (kernel_refreshes_.is_due(now())) kernel_addresses_ = {};
  const std::lock_guard lock(mutex_);
  std::swap(growing_, answer_);
  question_.reset();
  answered_.notify_one();
}

void RingShard::on_samples(SampleBatch batch) {
  ordinary_.resize(batch.size());
  std::size_t count = 0;
  for (const Sample* sample : batch) {
    bytes_read_ += sizeof(Sample) + sample->extra_words * sizeof(u64);
    if (is_news(*sample)) {
      growing_.news.add(*sample);
    } else {
      ordinary_[count++] = sample;
    }
  }
  if (count == 0) return;
  SampleBatch own(ordinary_.data(), count);
  own.spread = batch.spread;
  sink_->on_samples(factors_ ? factors_->scale(own, scaled_) : own);
}

bool RingShard::is_news(const Sample& sample) {
  kernel_addresses_.notice(sample);
  if (kernel_addresses_.has_new()) {
    kernel_addresses_.drop_new();
    return true;
  }
  // A timer sample without a recipe needs the process's mappings.
  if (recovers_addresses_ && sample.access == 0) return true;
  const u64 owner = ~(u64{sample.pid} << 32 | sample.cgroup);
  if (std::exchange(last_owner_, owner) == owner) return false;
  return std::exchange(owners_[at_mix(0, owner) % owners_.size()], owner) != owner;
}

}  // namespace addrtop
