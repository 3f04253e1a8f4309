#include "library/callback_sink.h"

#include "library/boundary.h"
#include "model/vocabulary.h"

namespace addrtop::library {
namespace {

// The flags that both have in common, and the kinds of words, keep their numbers.
static_assert(ADDRTOP_SAMPLE_HAS_DATA_SOURCE == int{AT_HAS_DATA_SRC} &&
              ADDRTOP_WORDS_KERNEL_CHAIN == int{AT_EXTRA_KERNEL_CHAIN} &&
              ADDRTOP_WORDS_BRANCHES == int{AT_EXTRA_BRANCHES} &&
              ADDRTOP_WORDS_COUNTERS == int{AT_EXTRA_COUNTERS});

addrtop_sample portable_form(const Sample& sample, bool tells_event, u64 time_shift) {
  u32 flags = sample.flags & (2U * AT_HAS_DATA_SRC - 1);
  if (has(sample, AT_IN_KERNEL)) flags |= ADDRTOP_SAMPLE_IS_IN_KERNEL;
  if (has(sample, AT_CHAIN_CUT)) flags |= ADDRTOP_SAMPLE_CHAIN_IS_CUT;
  if ((sample.op & AT_OP_LOAD) != 0) flags |= ADDRTOP_SAMPLE_IS_READ;
  if ((sample.op & AT_OP_STORE) != 0) flags |= ADDRTOP_SAMPLE_IS_WRITE;
  return {.size = sizeof(addrtop_sample),
          .flags = flags,
          .event = tells_event ? sample.event : 0U,
          .cpu = sample.cpu,
          .pid = sample.pid,
          .tid = sample.tid,
          .time_ns = sample.time + time_shift,
          .ip = sample.ip,
          .address = sample.addr,
          .latency = sample.latency,
          .period = sample.period,
          .page_size = sample.page_shift != 0 ? u64{1} << (sample.page_shift % 64) : 0,
          .data_source = sample.data_src,
          .level = level_name(sample.level)};
}

}  // namespace

const char* level_name(u32 level) {
  return level != 0 && level < AT_LEVEL_COUNT ? level_words[level - 1].text.data() : nullptr;
}

void CallbackSink::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) {
    waiting_.add(*sample);
    if (waiting_.size() == batch_) flush();
  }
}

void CallbackSink::flush() {
  if (waiting_.empty()) return;
  delivered_.clear();
  pointers_.clear();
  for (const Sample* sample : waiting_.batch())
    delivered_.push_back({portable_form(*sample, tells_events_, time_shift_), sample});
  for (const Delivered& each : delivered_) pointers_.push_back(&each.portable);
  try {
    callback_(pointers_.data(), pointers_.size(), context_);
  } catch (...) {
    has_thrown_ = true;
  }
  waiting_.clear();
}

}  // namespace addrtop::library

addrtop_status addrtop_sample_words(const addrtop_sample* sample, uint32_t kind,
                                    const uint64_t** words, size_t* count) {
  using namespace addrtop;
  using namespace addrtop::library;
  return quickly_guarded([&] {
    const auto& delivered =
        reinterpret_cast<const CallbackSink::Delivered&>(required(sample, "the sample"));
    if (kind < ADDRTOP_WORDS_KERNEL_CHAIN ||
        (kind > ADDRTOP_WORDS_BRANCHES && kind != ADDRTOP_WORDS_COUNTERS)) {
      throw usage_error("that is no kind of words", "use one of the ADDRTOP_WORDS_ values");
    }
    const auto block = extra_block(*delivered.original, static_cast<at_extra_kind>(kind));
    required(words, "the pointer to the words") = reinterpret_cast<const uint64_t*>(block.data());
    required(count, "the pointer to the count") = block.size();
  });
}
