#include "capture/bpf/ring_reader.h"

#include "bpf/brief.h"

namespace addrtop {
namespace {

// Writes each byte once, since stores are what bounds the reader.
template <std::size_t size>
void fill_up(Sample& sample, const Sample& precedent, const std::byte* brief) {
  constexpr std::size_t after = AT_BRIEF_START + size;
  auto* const to = reinterpret_cast<std::byte*>(&sample);
  const auto* const rest = reinterpret_cast<const std::byte*>(&precedent);
  std::memcpy(to, rest, AT_BRIEF_START);
  std::memcpy(to + AT_BRIEF_START, brief, size);
  std::memcpy(to + after, rest + after, sizeof sample - after);
}

// Fills up a row of the briefest records, and returns the end of the samples that it has made.
// The sample before `next` must differ from `precedent` in no more than they do.
Sample* take_briefest(rings::BpfRing::Cursor& cursor, Sample* next, const Sample* end,
                      const Sample& precedent, Sample& spread) {
  // Copies can stay in registers.
  rings::BpfRing::Cursor records = cursor;
  const Sample rest = precedent;
  const u64 first_ip = next[-1].ip;
  const u64 first_addr = next[-1].addr;
  u64 ips = 0;
  u64 addresses = 0;
  for (const std::byte* brief = nullptr;
       next != end && (brief = records.next_of_size<AT_BRIEF_BYTES>()) != nullptr; ++next) {
    const auto* const words = reinterpret_cast<const u64*>(brief);
    ips |= words[1] ^ first_ip;
    addresses |= words[2] ^ first_addr;
    fill_up<AT_BRIEF_BYTES>(*next, rest, brief);
  }
  spread.ip |= ips;
  spread.addr |= addresses;
  cursor = records;
  return next;
}

}  // namespace

RingReader::RingReader() {
  for (std::size_t i = 0; i < batch_records; ++i) each_copy_[i] = &copies_[i];
}

u64 RingReader::drain(rings::BpfRing& ring, u64 end, Sample& last_whole, Sink& sink) {
  u64 total = 0;
  for (rings::BpfRing::Cursor cursor = ring.cursor(end); !cursor.is_done(); ring.release(cursor))
    total += pass_on_batch(cursor, last_whole, sink);
  return total;
}

u64 RingReader::pass_on_batch(rings::BpfRing::Cursor& cursor, Sample& last_whole, Sink& sink) {
  Sample* const first = copies_.data();
  Sample* next = first;
  const Sample* end = first + batch_records;  // it comes nearer for each record of another kind
  const Sample* precedent = &last_whole;
  Sample spread{};
  spread.time = ~u64{0};
  const Sample** place = mixed_.data();
  const Sample* unlisted = first;
  const auto list_copies = [&] {
    while (unlisted != next) *place++ = unlisted++;
  };
  u64 total = 0;
  rows_.clear();
  while (next != end && !cursor.is_done()) {
    const rings::Record record = cursor.next();
    if (record.size() == AT_TIMED_BRIEF_BYTES) {
      fill_up<AT_TIMED_BRIEF_BYTES>(*next, *precedent, record.data());
      add_differences(spread, *first, *next++);
    } else if (record.size() == AT_BRIEF_BYTES) {
      fill_up<AT_BRIEF_BYTES>(*next, *precedent, record.data());
      add_differences(spread, *first, *next++);
      next = take_briefest(cursor, next, end, *precedent, spread);
    } else if (record.size() == sizeof(Sample)) {
      precedent = reinterpret_cast<const Sample*>(record.data());
      *next++ = *precedent;
      add_differences(spread, *first, *precedent);
    } else if (record.size() > sizeof(Sample)) {
      list_copies();
      total += count_of(*(*place++ = reinterpret_cast<const Sample*>(record.data())));
      --end;
    } else if (record.size() == sizeof(at_slot)) {
      const auto& slot = *reinterpret_cast<const at_slot*>(record.data());
      rows_.add_row(slot);
      total += slot.count;
      --end;
    }
  }
  last_whole = *precedent;

  const auto copied = static_cast<std::size_t>(next - first);
  SampleBatch batch(each_copy_.data(), copied);
  if (place == mixed_.data()) {
    batch.spread = &spread;
  } else {
    list_copies();
    batch = SampleBatch(mixed_.data(), place);
  }
  if (!batch.empty()) sink.on_samples(batch);
  if (!rows_.empty()) sink.on_samples(rows_.batch());
  return total + copied;
}

}  // namespace addrtop
