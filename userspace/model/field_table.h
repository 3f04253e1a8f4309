#pragma once

#include <optional>

#include "bpf/filter.h"
#include "model/process_table.h"
#include "model/run.h"
#include "model/vocabulary.h"

// All that is known of each field. Help, parsing, filters, counting and printing follow from it.
namespace addrtop {

// What a sample's fields are read against.
struct FieldContext {
  const Grouping& sizes;  // of lines, buckets and intervals
  const ProcessTable& processes;
  const std::vector<NodeRange>& nodes;
  std::optional<u64> rank;
};

// How a field's values are printed, and written in a filter.
enum class Shape {
  number,
  address,  // means something only within its process
  hex,
  size,
  latency,
  time,
  boolean,
  word,  // bits, which FieldInfo::words names
  name,  // an id in the pool of names
  list,  // has no single value
};

// What a row of counts must keep apart to tell a field. The bits below these are at_sample_flag's.
namespace need {
constexpr u32 op = 1U << 16;
constexpr u32 fault = 1U << 17;
constexpr u32 page_size = 1U << 18;
// For a name, a new row starts whenever the name may have changed.
constexpr u32 thread_name = 1U << 19;
constexpr u32 region = 1U << 20;
constexpr u32 mapping = 1U << 21;
constexpr u32 data_symbol = 1U << 22;
constexpr u32 code_symbol = 1U << 23;
constexpr u32 unseen_name = region | mapping | data_symbol | code_symbol;
constexpr u32 access = 1U << 24;
constexpr u32 any_name = thread_name | unseen_name | access;
// No row has room for the last two.
constexpr u32 call_chain = 1U << 25;
constexpr u32 whole_sample = 1U << 26;
}  // namespace need

struct FieldInfo {
  Field field;
  std::string_view name;
  std::string_view help{};  // a field that has one is a key of --by; the others are only columns
  Shape shape = Shape::number;
  // Gives nothing where the sample lacks the field. Null for a list.
  std::optional<u64> (*value)(const Sample&, const FieldContext&) = nullptr;
  u32 needs = need::whole_sample;
  // How many bytes of data share one value; null if the data's address has no part in the value.
  u64 (*granule)(const Grouping&) = nullptr;
  std::span<const Word> words{};
  // How --filter reads the field, if it does. AT_FIELD_NAME leaves the test to `value`, in
  // userspace.
  std::optional<at_field> filter{};
  bool is_task = false;  // the value identifies a process or a thread
  int width = -8;        // of trace's column. As for printf, a negative one aligns to the left

  [[nodiscard]] constexpr bool is_key() const { return !help.empty(); }
};

// In the order of Field.
extern const std::span<const FieldInfo> all_fields;

inline const FieldInfo& info_of(Field field) { return all_fields[static_cast<std::size_t>(field)]; }

// The keys of --by.
Fields all_keys();

// Whether the field's values are ids in the pool of names.
inline bool has_names(Field field) { return info_of(field).shape == Shape::name; }

// Whether the key is the data's address, at some granule.
inline bool is_data_address(Field key) {
  return is_address(key) && info_of(key).granule != nullptr;
}

// Whether the key's values mean something only within one run, as a pid or an address does.
inline bool is_local_to_run(Field key) { return is_address(key) || info_of(key).is_task; }

}  // namespace addrtop
