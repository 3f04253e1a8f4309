#include "capture/bpf/ring_reader.h"

#include "bpf/brief.h"

namespace addrtop {
namespace {

// Writes each byte once, since stores are what bounds the reader. Returns the bits of the sample's
// ip and address.
template <std::size_t size>
u64 fill_up(Sample& sample, const Sample& precedent, const std::byte* brief) {
  constexpr std::size_t after = AT_BRIEF_START + size;
  auto* const to = reinterpret_cast<std::byte*>(&sample);
  const auto* const rest = reinterpret_cast<const std::byte*>(&precedent);
  std::memcpy(to, rest, AT_BRIEF_START);
  std::memcpy(to + AT_BRIEF_START, brief, size);
  std::memcpy(to + after, rest + after, sizeof sample - after);
  const auto* const words = reinterpret_cast<const u64*>(brief);
  return words[1] | words[2];
}

}  // namespace

u64 RingReader::drain(rings::BpfRing& ring, u64 end, Sample& last_whole, Sink& sink) {
  u64 total = 0;
  for (rings::BpfRing::Cursor cursor = ring.cursor(end); !cursor.is_done(); ring.release(cursor))
    total += pass_on_batch(cursor, last_whole, sink);
  return total;
}

u64 RingReader::pass_on_batch(rings::BpfRing::Cursor& cursor, Sample& last_whole, Sink& sink) {
  rings::BpfRing::Cursor records = cursor;  // a copy can stay in registers
  const Sample** next = samples_.data();
  Sample* copy = copies_.data();
  const Sample* precedent = &last_whole;
  u64 others = 0;  // the samples that are not among the copies
  u64 addresses = 0;
  bool has_one_owner = true;
  rows_.clear();
  for (std::size_t count = 0; count < batch_records; ++count) {
    if (const std::byte* brief = records.next_of_size<AT_BRIEF_BYTES>()) {
      addresses |= fill_up<AT_BRIEF_BYTES>(*copy, *precedent, brief);
      *next++ = copy++;
      continue;
    }
    const rings::Record record = records.next();
    if (record.size() == AT_BRIEF_BYTES) {  // after a discarded record
      addresses |= fill_up<AT_BRIEF_BYTES>(*copy, *precedent, record.data());
    } else if (record.size() == AT_TIMED_BRIEF_BYTES) {
      addresses |= fill_up<AT_TIMED_BRIEF_BYTES>(*copy, *precedent, record.data());
    } else if (record.size() == sizeof(Sample)) {
      precedent = reinterpret_cast<const Sample*>(record.data());
      *copy = *precedent;
      addresses |= precedent->ip | precedent->addr;
      has_one_owner &= precedent->pid == copies_[0].pid && precedent->cgroup == copies_[0].cgroup;
    } else if (record.size() > sizeof(Sample)) {
      others += count_of(*(*next++ = reinterpret_cast<const Sample*>(record.data())));
      continue;
    } else if (record.size() == sizeof(at_slot)) {
      const auto& slot = *reinterpret_cast<const at_slot*>(record.data());
      rows_.add_row(slot);
      others += slot.count;
      continue;
    } else {
      break;
    }
    *next++ = copy++;
  }
  cursor = records;
  last_whole = *precedent;

  SampleBatch batch(samples_.data(), next);
  const auto copied = static_cast<std::size_t>(copy - copies_.data());
  batch.is_editable = copied == batch.size();
  batch.is_of_one_process = batch.is_editable && has_one_owner && !is_kernel_address(addresses);
  if (!batch.empty()) sink.on_samples(batch);
  if (!rows_.empty()) sink.on_samples(rows_.batch());
  return copied + others;
}

}  // namespace addrtop
