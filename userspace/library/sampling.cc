#include <addrtop/result.h>
#include <fmt/format.h>

#include "library/boundary.h"
#include "library/sampler_thread.h"

using namespace addrtop;
using namespace addrtop::library;

// These two do not use the handle's lock: one has its own, and the other never changes.
struct addrtop_sampler : Handle {
  explicit addrtop_sampler(SamplerRequest request) : thread(std::move(request)) {}

  SamplerThread thread;
};

struct addrtop_result : Handle {
  Findings findings;
};

namespace {

template <typename Opaque>
Opaque& own(Opaque* handle, const char* what) {
  if (required(handle, what).is_of_parent()) throw HandleOfParent();
  return *handle;
}

SamplerThread& thread_of(addrtop_sampler* sampler) { return own(sampler, "the sampler").thread; }
const Findings& findings_of(addrtop_result* result) { return own(result, "the result").findings; }

Error lacks(const std::string& what) {
  return failure(Reason::not_found, "the result has no " + what,
                 "ask only for the keys, rows and events that the sampler's options give");
}

}  // namespace

addrtop_status addrtop_sampler_create(const addrtop_target* target,
                                      const addrtop_sampler_options* options,
                                      addrtop_sampler** sampler) {
  return guarded([&] {
    required(sampler, "the pointer to the sampler") = nullptr;
    *sampler = new addrtop_sampler(read_request(target, options));
  });
}

addrtop_status addrtop_sampler_destroy(addrtop_sampler* sampler) {
  return guarded([&] {
    // In a child its thread is gone, and may have left anything half changed.
    if (required(sampler, "the sampler").is_of_parent()) return;
    sampler->thread.check_not_in_callback();
    std::unique_ptr<addrtop_sampler>(sampler)->thread.finish();
  });
}

addrtop_status addrtop_sampler_describe(addrtop_sampler* sampler,
                                        addrtop_sampler_description* description) {
  return guarded(
      [&] { SizedArray(description, "the description").put(0, thread_of(sampler).description()); });
}

addrtop_status addrtop_sampler_start(addrtop_sampler* sampler) {
  return guarded([&] { thread_of(sampler).start(); });
}

addrtop_status addrtop_sampler_pause(addrtop_sampler* sampler) {
  return guarded([&] { thread_of(sampler).pause(); });
}

addrtop_status addrtop_sampler_stop(addrtop_sampler* sampler) {
  return guarded([&] { thread_of(sampler).stop(); });
}

addrtop_status addrtop_sampler_finish(addrtop_sampler* sampler) {
  return guarded([&] { thread_of(sampler).finish(); });
}

addrtop_status addrtop_sampler_totals(addrtop_sampler* sampler, addrtop_totals* totals) {
  return guarded([&] {
    SizedArray(totals, "the totals").put(0, portable_totals(thread_of(sampler).totals()));
  });
}

addrtop_status addrtop_result_create(addrtop_sampler* sampler, addrtop_result** result) {
  return guarded([&] {
    required(result, "the pointer to the result") = nullptr;
    auto made = std::make_unique<addrtop_result>();
    made->findings = thread_of(sampler).findings();
    *result = made.release();
  });
}

addrtop_status addrtop_result_destroy(addrtop_result* result) {
  return guarded([&] { delete &required(result, "the result"); });
}

addrtop_status addrtop_result_totals(addrtop_result* result, addrtop_totals* totals) {
  return guarded([&] {
    SizedArray(totals, "the totals").put(0, portable_totals(findings_of(result).totals));
  });
}

addrtop_status addrtop_result_accesses(addrtop_result* result, addrtop_accesses* accesses,
                                       size_t capacity, size_t* count) {
  return guarded([&] { copy_out(findings_of(result).accesses, accesses, capacity, count); });
}

addrtop_status addrtop_result_rows(addrtop_result* result, addrtop_row* rows, size_t capacity,
                                   size_t* count) {
  return guarded([&] { copy_out(findings_of(result).rows, rows, capacity, count); });
}

addrtop_status addrtop_result_key(addrtop_result* result, size_t row, const char* name,
                                  addrtop_key* key) {
  return guarded([&] {
    const Findings& findings = findings_of(result);
    const Fields& columns = findings.columns;
    const std::string_view wanted = &required(name, "the key's name");
    const auto column =
        std::ranges::find_if(columns, [wanted](Field field) { return name_of(field) == wanted; });
    if (column == columns.end()) throw lacks(fmt::format("key '{}'", wanted));
    if (row >= findings.rows.size()) throw lacks(fmt::format("row {}", row));
    const auto& [kind, number, text] =
        findings.keys[row * columns.size() + static_cast<std::size_t>(column - columns.begin())];
    u32 flags = kind == Cell::Kind::text ? ADDRTOP_KEY_IS_TEXT : ADDRTOP_KEY_IS_NUMBER;
    if (kind == Cell::Kind::absent) flags = 0;
    SizedArray(key, "the key").put(0, {0, flags, number, text.c_str()});
  });
}

addrtop_status addrtop_result_bins(addrtop_result* result, uint32_t event, uint64_t* bins,
                                   size_t capacity, size_t* count) {
  return guarded([&] {
    const auto& all = findings_of(result).bins;
    if (event >= all.size()) throw lacks(fmt::format("event {}", event));
    required(count, "the pointer to the count") = all[event].size();
    if (capacity != 0)
      std::copy_n(all[event].begin(), std::min(capacity, *count), &required(bins, "the array"));
  });
}

addrtop_status addrtop_result_text(addrtop_result* result, const char** text) {
  return guarded(
      [&] { required(text, "the pointer to the text") = findings_of(result).text.c_str(); });
}
