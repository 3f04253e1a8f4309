#include "library/sampler_request.h"

#include <fmt/format.h>

#include "counting/presets.h"
#include "counting/resolver.h"
#include "events/event_syntax.h"
#include "library/boundary.h"
#include "sources/source.h"

namespace addrtop::library {
namespace {

std::string text_or(const char* text, const char* otherwise = "") {
  return text != nullptr && *text != '\0' ? text : otherwise;
}

u64 at_most(u64 value, u64 most, std::string_view what) {
  if (value <= most) return value;
  throw usage_error(fmt::format("{} is too large", what), fmt::format("give {} or less", most));
}

// A preset stands for the event behind it on this host.
std::string event_behind(const std::string& name, const counting::CountingHost& host) {
  const std::string base = name.substr(0, name.find(':'));
  if (counting::find_preset(base) == nullptr && counting::find_metric(base) == nullptr) return name;
  const counting::Quantity quantity = resolve(name, host);
  if (quantity.is_ratio() || quantity.terms.size() != 1 || quantity.terms[0].factor != 1) {
    throw failure(Reason::unavailable,
                  fmt::format("{} is {} here, and no single event", name, quantity.formula),
                  "name one of those");
  }
  return quantity.formula + quantity.modifiers;
}

std::vector<std::string> checked_events(const std::string& list) {
  std::vector<std::string> events;
  if (list.empty()) return events;
  const auto lock = lock_process_state();
  const counting::CountingHost host = counting::this_counting_host();
  try {
    const EventList split = split_event_list(list);
    for (const std::string_view name : split.items)
      events.push_back(event_behind(std::string(name), host));
    // The parser says what is wrong with it.
    if (split.missing != 0 || events.empty()) events = {list};
    for (const EventSpec& event : parse_events(events, host.hardware)) {
      if (event.watch && !event.watch->symbol.empty())
        throw usage_error(event.name + " names a symbol", "give its address, as in mem:0x1000/8");
    }
  } catch (const Error& error) {
    throw counting::with_reason(error);
  }
  return events;
}

Path path_named(const std::string& name) {
  for (const Path path : {Path::automatic, Path::bpf, Path::mmap}) {
    if (name == name_of(path)) return path;
  }
  throw usage_error(fmt::format("unknown path '{}'", name), "choose from: auto bpf mmap");
}

ExtraState extra_state_of(u32 flags) {
  const auto has = [flags](u32 flag) { return (flags & flag) != 0; };
  return {.call_chains = has(ADDRTOP_WITH_CALL_CHAINS),
          .registers = has(ADDRTOP_WITH_REGISTERS),
          .physical_address = has(ADDRTOP_WITH_PHYSICAL_ADDRESSES),
          .page_size = has(ADDRTOP_WITH_PAGE_SIZES),
          .latencies = has(ADDRTOP_WITH_LATENCIES),
          .transaction = has(ADDRTOP_WITH_TRANSACTIONS),
          .branches = has(ADDRTOP_WITH_BRANCHES) ? u64{PERF_SAMPLE_BRANCH_ANY} : 0};
}

void read_deliveries(const addrtop_sampler_options& options, SamplerRequest& request) {
  request.file = text_or(options.file);
  request.is_perf_data = (options.flags & ADDRTOP_FILE_IS_PERF_DATA) != 0;
  request.callback = options.callback;
  request.context = options.context;
  request.batch = std::max<u64>(at_most(options.batch, u64{1} << 24, "the batch"), 1);
  Grouping& grouping = request.grouping;
  if (const std::string keys = text_or(options.keys); !keys.empty())
    grouping.keys = parse_keys(keys);
  if (options.bucket_size != 0) grouping.bucket_size = options.bucket_size;
  if (grouping.has(Field::caller)) request.source.extra.call_chains = true;
  if ((options.bin_size == 0) != (options.bin_count == 0))
    throw usage_error("bins need both a size and a count", "set bin_size and bin_count");
  if (options.bin_count != 0) {
    request.bins = {options.bins_start, options.bin_size,
                    at_most(options.bin_count, u64{1} << 26, "the number of bins"),
                    (options.flags & ADDRTOP_BINS_OF_CODE) != 0};
  }
  request.finds_nodes = (options.flags & ADDRTOP_WITH_NODES) != 0 ||
                        (request.file.empty() && request.callback == nullptr &&
                         grouping.keys.empty() && !request.bins);
}

}  // namespace

SamplerRequest read_request(const addrtop_target* target, const addrtop_sampler_options* given) {
  const auto options = given != nullptr ? copy_in(given, "the options") : addrtop_sampler_options{};
  if (options.flags >= u32{ADDRTOP_BINS_OF_CODE} << 1)
    throw usage_error("the options have an unknown flag", "use those of this library's header");
  SamplerRequest request;
  request.scope = scope_of(target);
  SourceRequest& source = request.source;
  source.source = parse_source(text_or(options.source, "auto"));
  source.events = checked_events(text_or(options.events));
  source.counters = checked_events(text_or(options.counters));
  at_most(source.counters.size(), 16, "the number of counters");
  if (options.period != 0) source.period = at_most(options.period, ~u64{0} >> 1, "the period");
  if (options.frequency != 0) source.frequency = options.frequency;
  source.path = path_named(text_or(options.path, "auto"));
  source.follows_children = request.scope.target.has_value();
  source.extra = extra_state_of(options.flags);
  if (std::string filter = text_or(options.filter); !filter.empty())
    request.filter.expression = std::move(filter);
  if (options.ring_size != 0)
    request.ring_size = at_most(options.ring_size, u64{1} << 30, "the ring");
  read_deliveries(options, request);
  return request;
}

}  // namespace addrtop::library
