#include "capture/bpf/ring_reader.h"

namespace addrtop {
namespace {

using WordPair = u64 __attribute__((vector_size(2 * sizeof(u64))));

WordPair pair_at(const u64* words) {
  WordPair pair;
  std::memcpy(&pair, words, sizeof pair);
  return pair;
}

// Makes a sample of each brief, and returns the end of those. Each byte is written once, since
// stores are what bounds the reader.
template <std::size_t brief_words>
Sample* unpack_briefs(const u64* first, std::span<const u64> briefs, Sample* next, Sample& spread) {
  enum Word : std::size_t { task = 0, time = 2, ip = 3, latency = 5, period = 7 };
  static_assert(offsetof(Sample, time) == time * sizeof(u64) &&
                offsetof(Sample, period) == period * sizeof(u64));
  const WordPair first_task = pair_at(first + task);
  const u64 first_time = first[time];
  const WordPair first_places = pair_at(first + ip);
  const WordPair first_costs = pair_at(first + latency);
  const WordPair first_rest = pair_at(first + period);
  WordPair places_spread{};
  WordPair costs_spread{};
  for (const u64* brief = briefs.data(); brief != std::to_address(briefs.end());
       brief += brief_words) {
    const WordPair places = pair_at(brief) & ((u64{1} << AT_BRIEF_PLACE_BITS) - 1);
    const WordPair costs = brief_words == AT_BRIEF_WORDS ? first_costs : pair_at(brief + 2);
    places_spread |= places;
    costs_spread |= costs ^ first_costs;
    auto* const sample = reinterpret_cast<std::byte*>(next++);
    const auto put = [sample](Word word, const auto& value) {
      std::memcpy(sample + word * sizeof(u64), &value, sizeof value);
    };
    put(task, first_task);
    put(time, first_time + (brief[0] >> AT_BRIEF_PLACE_BITS) +
                  (brief[1] >> AT_BRIEF_PLACE_BITS << AT_BRIEF_TIME_BITS));
    put(ip, places ^ first_places);
    put(latency, costs);
    put(period, first_rest);
  }
  spread.ip |= places_spread[0];
  spread.addr |= places_spread[1];
  spread.latency |= costs_spread[0];
  spread.data_src |= costs_spread[1];
  return next;
}

// The samples of a batch that come out of bundles, and the bits in which they differ.
class Copies {
 public:
  explicit Copies(Sample* start) : start_(start), end_(start) { spread_.time = ~u64{0}; }

  // Adds the samples that lie after the first `skipped` words of a bundle.
  void unpack(std::span<const u64> bundle, std::size_t skipped) {
    if (skipped >= bundle.size()) return;
    const auto& first = *reinterpret_cast<const Sample*>(bundle.data());
    if (skipped == 0) *end_++ = first;
    const auto briefs = bundle.subspan(std::max(skipped, sample_words));
    if (!briefs.empty()) {
      end_ = at_has_timed_briefs(&first)
                 ? unpack_briefs<AT_TIMED_BRIEF_WORDS>(bundle.data(), briefs, end_, spread_)
                 : unpack_briefs<AT_BRIEF_WORDS>(bundle.data(), briefs, end_, spread_);
    }
    add_differences(spread_, *start_, first);
  }

  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(end_ - start_); }
  // `each` points at every sample from the start on.
  SampleBatch batch(const Sample* const* each) {
    SampleBatch all(each, size());
    all.spread = &spread_;
    return all;
  }

 private:
  Sample* start_;
  Sample* end_;
  Sample spread_{};
};

}  // namespace

RingReader::RingReader() {
  for (std::size_t i = 0; i < batch_samples; ++i) each_copy_[i] = &copies_[i];
}

void RingReader::copy_open_bundle(const at_bundle& open, BundlePlace place) {
  open_progress_ = __atomic_load_n(&open.progress, __ATOMIC_ACQUIRE);
  const u32 number = at_bundle_number(open_progress_);
  const u32 words = at_bundle_words(open_progress_);
  if (number == place.number && words == place.words) return;
  const auto* const start = reinterpret_cast<const std::byte*>(&open) + offsetof(at_bundle, first);
  std::memcpy(open_words_.data(), start, words * sizeof(u64));
  std::atomic_thread_fence(std::memory_order_acquire);
  // A bundle that has been emptied meanwhile is in the ring.
  if (at_bundle_number(__atomic_load_n(&open.progress, __ATOMIC_ACQUIRE)) != number)
    open_progress_ -= words;
}

u64 RingReader::drain(rings::BpfRing& ring, u64 end, BundlePlace& place, Sink& sink) {
  u64 total = 0;
  for (rings::BpfRing::Cursor cursor = ring.cursor(end); !cursor.is_done(); ring.release(cursor))
    total += pass_on_batch(cursor, place, sink);
  return total;
}

u64 RingReader::drain_open_bundle(BundlePlace& place, Sink& sink) {
  const u32 words = at_bundle_words(open_progress_);
  if (at_bundle_number(open_progress_) != place.number || words <= place.words) return 0;
  Copies copies(copies_.data());
  copies.unpack(std::span(open_words_).first(words), std::exchange(place.words, words));
  sink.on_samples(copies.batch(each_copy_.data()));
  return copies.size();
}

u64 RingReader::pass_on_batch(rings::BpfRing::Cursor& cursor, BundlePlace& place, Sink& sink) {
  Copies copies(copies_.data());
  std::size_t others = 0;
  const Sample** mixed_end = mixed_.data();
  std::size_t listed = 0;
  const auto list_copies = [&] {
    while (listed != copies.size()) *mixed_end++ = &copies_[listed++];
  };
  u64 total = 0;
  rows_.clear();
  while (copies.size() + others + AT_BUNDLE_SAMPLES <= batch_samples && !cursor.is_done()) {
    const rings::Record record = cursor.next();
    const auto* const sample = reinterpret_cast<const Sample*>(record.data());
    if (record.size() >= sizeof(Sample) && sample->extra_words == 0) {
      copies.unpack({reinterpret_cast<const u64*>(sample), record.size() / sizeof(u64)},
                    place.words);
      place = {.number = place.number + 1};
    } else if (record.size() > sizeof(Sample)) {
      list_copies();
      *mixed_end++ = sample;
      total += count_of(*sample);
      ++others;
    } else if (record.size() == sizeof(at_slot)) {
      const auto& slot = *reinterpret_cast<const at_slot*>(record.data());
      rows_.add_row(slot);
      total += slot.count;
      ++others;
    }
  }

  SampleBatch batch = copies.batch(each_copy_.data());
  if (mixed_end != mixed_.data()) {
    list_copies();
    batch = SampleBatch(mixed_.data(), mixed_end);
  }
  if (!batch.empty()) sink.on_samples(batch);
  if (!rows_.empty()) sink.on_samples(rows_.batch());
  return total + copies.size();
}

}  // namespace addrtop
