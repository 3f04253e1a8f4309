#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "bpf/table.h"
#include "model/integers.h"

namespace addrtop {

// A sample's extra words follow it in memory, so a copy of the struct alone has lost them.
using Sample = at_sample;

// A batch that is made from a part of another has no `spread`, unless it is given that.
struct SampleBatch : std::span<const Sample* const> {
  using span::span;
  SampleBatch(span samples) : span(samples) {}

  // If not null, this has each bit in which two of the samples may differ, which spares the stages
  // a pass over them. They then have no extra words, and are copies that a stage may complete in
  // place, as long as it keeps this true.
  Sample* spread = nullptr;
};

// A frame in a user's call chain that stands where a caller may be missing. Nothing is mapped
// there.
constexpr u64 unsure_frame = 0xfff;

constexpr std::size_t sample_words = sizeof(Sample) / sizeof(u64);

inline bool has(const Sample& sample, at_sample_flag flag) { return (sample.flags & flag) != 0; }

inline std::span<const u64> extra_words(const Sample& sample) {
  return {reinterpret_cast<const u64*>(&sample + 1), sample.extra_words};
}

// The words of one block; none if the sample has no such block.
inline std::span<const u64> extra_block(const Sample& sample, at_extra_kind kind) {
  for (auto rest = extra_words(sample); !rest.empty();) {
    const std::size_t length = std::min<std::size_t>(static_cast<u32>(rest[0]), rest.size() - 1);
    if (rest[0] >> 32 == kind) return rest.subspan(1, length);
    rest = rest.subspan(1 + length);
  }
  return {};
}

// Visits the kind of each block, and its words with their header.
template <typename Visit>
void for_each_block(const Sample& sample, Visit visit) {
  for (auto rest = extra_words(sample); !rest.empty();) {
    const auto block =
        rest.first(std::min(std::size_t{1} + static_cast<u32>(rest[0]), rest.size()));
    visit(block[0] >> 32, block);
    rest = rest.subspan(block.size());
  }
}

// The value in a block of one word; none if the sample has no such block.
inline std::optional<u64> extra_value(const Sample& sample, at_extra_kind kind) {
  const auto block = extra_block(sample, kind);
  return block.empty() ? std::nullopt : std::optional(block[0]);
}

constexpr std::size_t row_extra_words = 3;

// How many samples this one stands for.
inline u64 count_of(const Sample& sample) {
  return has(sample, AT_IS_ROW) ? extra_words(sample)[1] : 1;
}

inline u64 latency_sum_of(const Sample& sample) {
  return has(sample, AT_IS_ROW) ? extra_words(sample)[2] : sample.latency;
}

inline bool is_kernel_address(u64 address) { return address >> 63 != 0; }

// Sets the bits of `spread` in which the two samples differ.
[[gnu::always_inline]] inline void add_differences(Sample& spread, const Sample& left,
                                                   const Sample& right) {
  using Words = std::array<u64, sample_words>;
  auto words = std::bit_cast<Words>(spread);
  const auto lefts = std::bit_cast<Words>(left);
  const auto rights = std::bit_cast<Words>(right);
#pragma GCC unroll 9
  for (std::size_t i = 0; i < sample_words; ++i) words[i] |= lefts[i] ^ rights[i];
  spread = std::bit_cast<Sample>(words);
}

// Whether the spread tells that all samples have one pid and one cgroup, and neither an ip nor an
// address of the kernel.
inline bool is_of_one_process(SampleBatch batch) {
  const Sample* spread = batch.spread;
  return spread != nullptr && !batch.empty() && (spread->pid | spread->cgroup) == 0 &&
         !is_kernel_address(batch[0]->ip | batch[0]->addr | spread->ip | spread->addr);
}

// A thread's name as the kernel stores it.
using Comm = std::array<u64, AT_COMM_WORDS>;

inline Comm pack_comm(std::string_view name) {
  Comm comm{};
  name.copy(reinterpret_cast<char*>(comm.data()), sizeof comm - 1);
  return comm;
}

// Samples with their extra words, for whoever cannot read them in place. It keeps its memory
// when cleared, so that it stops allocating once it is warm.
class SampleBuffer {
 public:
  // Copies a sample in. The result is valid until the next addition.
  Sample& add(const Sample& sample, std::span<const u64> extra) {
    const std::size_t start = used_;
    used_ += sample_words + extra.size();
    if (used_ > words_.size()) words_.resize(used_ + used_ / 2);
    std::memcpy(&words_[start], &sample, sizeof sample);
    if (!extra.empty()) std::ranges::copy(extra, words_.data() + start + sample_words);
    ++size_;
    auto& added = *reinterpret_cast<Sample*>(&words_[start]);
    added.extra_words = static_cast<u16>(extra.size());
    return added;
  }

  // Takes back the result of the last add().
  void remove_last(const Sample& added) {
    used_ -= sample_words + added.extra_words;
    --size_;
  }

  // Appends a block of whole words to the result of the last add(), and returns that anew.
  Sample& extend_last(const Sample& added, at_extra_kind kind, std::span<const std::byte> bytes) {
    const std::size_t start = used_ - sample_words - added.extra_words;
    const std::size_t header = used_;
    const std::size_t words = bytes.size() / sizeof(u64);
    used_ += 1 + words;
    if (used_ >= words_.size()) words_.resize(used_ + used_ / 2);
    words_[header] = at_extra_header(kind, static_cast<u32>(words));
    std::memcpy(&words_[header + 1], bytes.data(), words * sizeof(u64));
    auto& extended = *reinterpret_cast<Sample*>(&words_[start]);
    extended.extra_words = static_cast<u16>(used_ - start - sample_words);
    return extended;
  }

  void add(const Sample& sample) { add(sample, extra_words(sample)); }

  void add_row(const Sample& sample, u64 count, u64 latency_sum) {
    const std::array<u64, row_extra_words> extra{at_extra_header(AT_EXTRA_ROW, 2), count,
                                                 latency_sum};
    add(sample, extra).flags |= AT_IS_ROW;
  }

  void add_row(const at_slot& slot) {
    Sample sample;
    at_sample_from_slot(&sample, &slot);
    add_row(sample, slot.count, slot.latency_sum);
  }

  // Moves a table's rows in as samples, and leaves its sets empty.
  void take_rows(std::span<at_set> sets) {
    for (at_set& set : sets) {
      for (at_slot& slot : set.ways) {
        if (slot.count == 0) continue;
        add_row(slot);
        slot.count = 0;
      }
    }
  }

  // All samples, valid until the buffer changes.
  SampleBatch batch() {
    pointers_.resize(size_);
    const u64* next = words_.data();
    for (const Sample*& pointer : pointers_) {
      pointer = reinterpret_cast<const Sample*>(next);
      next += sample_words + pointer->extra_words;
    }
    return pointers_;
  }

  // Lets `change` alter each sample, apart from the number of its extra words.
  template <typename Change>
  void change_each(Change change) {
    for (std::size_t next = 0; next < used_;) {
      auto& sample = *reinterpret_cast<Sample*>(&words_[next]);
      next += sample_words + sample.extra_words;
      change(sample);
    }
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  void clear() { size_ = used_ = 0; }

 private:
  std::vector<u64> words_;
  std::vector<const Sample*> pointers_;
  std::size_t used_ = 0;
  std::size_t size_ = 0;
};

}  // namespace addrtop
