#include "support/filter_model.h"

#include <rapidcheck.h>

#include <random>

#include "support/addrtop.h"

namespace test {
namespace {

using std::uint64_t;
using Random = std::mt19937_64;
using Codes = std::vector<std::pair<std::string, uint64_t>>;

constexpr uint64_t hit = PERF_MEM_S(LVL, HIT);
const Codes ops{
    {"", PERF_MEM_S(OP, NA)}, {"load", PERF_MEM_S(OP, LOAD)}, {"store", PERF_MEM_S(OP, STORE)}};
// From near to far, in the older coding or the newer.
const Codes levels{{"", PERF_MEM_S(LVL, NA) | PERF_MEM_S(LVLNUM, NA)},
                   {"L1", hit | PERF_MEM_S(LVL, L1)},
                   {"LFB", hit | PERF_MEM_S(LVLNUM, LFB)},
                   {"L2", hit | PERF_MEM_S(LVL, L2) | PERF_MEM_S(LVLNUM, L2)},
                   {"L3", hit | PERF_MEM_S(LVLNUM, L3)},
                   {"RAM", hit | PERF_MEM_S(LVL, LOC_RAM)},
                   {"remote-RAM", hit | PERF_MEM_S(LVLNUM, RAM) | PERF_MEM_S(REMOTE, REMOTE)}};
const Codes snoops{{"", PERF_MEM_S(SNOOP, NA)},
                   {"none", PERF_MEM_S(SNOOP, NONE)},
                   {"hitm", PERF_MEM_S(SNOOP, HITM)},
                   {"fwd", PERF_MEM_S(SNOOPX, FWD)}};
const Codes tlbs{{"", PERF_MEM_S(TLB, NA)},
                 {"hit", PERF_MEM_S(TLB, HIT) | PERF_MEM_S(TLB, L1)},
                 {"miss", PERF_MEM_S(TLB, MISS) | PERF_MEM_S(TLB, L2)}};
// By tid; the last has no name.
const std::vector<std::string> comms{"app", "app worker", "fifteen-letters", "fifteen-letterZ", ""};

constexpr uint64_t file_start = 0x10000;
constexpr uint64_t file_end = 0x12000;
const std::vector<uint64_t> addresses{0,
                                      1,
                                      file_start,
                                      file_start + 63,
                                      file_start + 64,
                                      file_end - 1,
                                      file_end,
                                      0x7fff'ffff'f000,
                                      0xffff'8880'0000'0000,
                                      ~uint64_t{0}};
const std::vector<uint64_t> ips{0x401000, 0x401001, 0x1'0040'1000, 0xffff'ffff'8100'0000};
const std::vector<uint64_t> latencies{
    0, 1, 15, 16, 17, 99, 100, 101, 5000, 0xffff'ffff, 0x1'0000'0000, uint64_t{1} << 40};
const std::vector<uint64_t> ids{100, 101, 102, 103, 104};
const std::vector<uint64_t> cpus{0, 1, 300};
const std::vector<uint64_t> times{1000, 1050, 1200};

Random seeded() { return Random(*rc::gen::resize(100, rc::gen::arbitrary<uint64_t>())); }

template <typename List>
auto pick(Random& random, const List& list) {
  return list[random() % list.size()];
}

std::optional<uint64_t> unless_zero(uint64_t value) {
  return value != 0 ? std::optional(value) : std::nullopt;
}

using NumberOf = std::function<std::optional<uint64_t>(const ModelSample&)>;

ModelFilter compare(Random& random, const std::string& field, const NumberOf& number_of,
                    const std::function<std::pair<std::string, uint64_t>()>& value) {
  const auto [text, a] = value();
  const auto [end_text, b] = value();
  const std::string relation = pick(random, Arguments{"==", "!=", "<", "<=", ">", ">=", "in"});
  return {field + " " + relation + " " + text + (relation == "in" ? ".." + end_text : ""),
          [number_of, relation, a = a, b = b](const ModelSample& sample) {
            const auto x = number_of(sample);
            if (!x) return false;
            const std::map<std::string, bool> results{
                {"==", *x == a},          {"!=", *x != a}, {"<", *x < a},
                {"<=", *x <= a},          {">", *x > a},   {">=", *x >= a},
                {"in", *x >= a && *x < b}};
            return results.at(relation);
          }};
}

ModelFilter number_term(Random& random, const std::string& field,
                        const std::vector<uint64_t>& values, const NumberOf& number_of) {
  return compare(random, field, number_of, [&] {
    const uint64_t value = pick(random, values);
    return std::pair{random() % 2 == 0 ? hex(value) : std::to_string(value), value};
  });
}

ModelFilter level_term(Random& random) {
  const auto rank_of = [](const ModelSample& sample) {
    return unless_zero(static_cast<uint64_t>(
        std::ranges::find(levels, sample.level, &Codes::value_type::first) - levels.begin()));
  };
  return compare(random, random() % 2 == 0 ? "level" : "mem_lvl", rank_of, [&] {
    const uint64_t rank = 1 + random() % (levels.size() - 1);
    return std::pair{levels[rank].first, rank};
  });
}

ModelFilter text_term(Random& random, const std::string& field, std::string ModelSample::*member,
                      const Arguments& values) {
  const bool equal = random() % 2 == 0;
  const std::string value = pick(random, values);
  return {field + (equal ? " == \"" : " != \"") + value + "\"", [=](const ModelSample& sample) {
            return !(sample.*member).empty() && (sample.*member == value) == equal;
          }};
}

ModelFilter random_term(Random& random) {
  using S = const ModelSample&;
  switch (random() % 17) {
    case 0:
      return number_term(random, "latency", latencies,
                         [](S s) { return unless_zero(s.access.weight); });
    case 1:
      return number_term(random, "weight", latencies,
                         [](S s) { return unless_zero(s.access.weight); });
    case 2:
      return number_term(random, "addr", addresses, [](S s) { return unless_zero(s.access.addr); });
    case 3: return number_term(random, "ip", ips, [](S s) { return s.access.ip; });
    case 4: return number_term(random, "pid", ids, [](S s) { return s.access.pid; });
    case 5: return number_term(random, "tid", ids, [](S s) { return s.access.tid; });
    case 6: return number_term(random, "cpu", cpus, [](S s) { return s.access.cpu; });
    case 7: return number_term(random, "time", times, [](S s) { return s.access.time; });
    case 8: return level_term(random);
    case 9: return text_term(random, "op", &ModelSample::op, {"load", "store"});
    case 10: return text_term(random, "snoop", &ModelSample::snoop, {"none", "hitm", "fwd"});
    case 11: return text_term(random, "tlb", &ModelSample::tlb, {"hit", "miss"});
    case 12:
      return text_term(random, "comm", &ModelSample::comm, {comms[0], comms[1], comms[2], "ap"});
    case 13: return text_term(random, "mapping", &ModelSample::mapping, {"/data", "[kernel]"});
    case 14: return {"locked", [](S s) { return s.locked == true; }};
    case 15: return {"locked == false", [](S s) { return s.locked == false; }};
    default: return {"kernel", [](S s) { return s.access.ip >> 63 != 0; }};
  }
}

// `binding` is how tightly the surrounding operator binds; parentheses go only where needed.
ModelFilter random_tree(Random& random, int terms, int binding) {
  if (random() % 5 == 0) {
    const ModelFilter inner = random_tree(random, terms, 0);
    return {"!(" + inner.text + ")",
            [inner](const ModelSample& sample) { return !inner.keeps(sample); }};
  }
  if (terms == 1) return random_term(random);
  const int own = pick(random, std::array{0, 1, 1, 1, 2, 2});
  const int left_terms = 1 + static_cast<int>(random() % static_cast<uint64_t>(terms - 1));
  const ModelFilter left = random_tree(random, left_terms, own);
  const ModelFilter right = random_tree(random, terms - left_terms, own);
  const std::string text =
      left.text + std::array{", ", " || ", " && "}.at(static_cast<std::size_t>(own)) + right.text;
  return {own < binding ? "(" + text + ")" : text, [=](const ModelSample& sample) {
            return own == 1 ? left.keeps(sample) || right.keeps(sample)
                            : left.keeps(sample) && right.keeps(sample);
          }};
}

ModelSample random_sample(Random& random, uint64_t time) {
  ModelSample sample;
  Access& access = sample.access;
  access = {.time = time,
            .tid = static_cast<std::uint32_t>(pick(random, ids)),
            .cpu = static_cast<std::uint32_t>(pick(random, cpus)),
            .ip = pick(random, ips),
            .addr = pick(random, addresses),
            .weight = random() % 2 == 0 ? pick(random, latencies) : random() % 3000,
            .data_src = 0,
            .period = 1 + random() % 1000};
  access.pid = access.tid < 103 ? 100 : 103;
  sample.comm = comms[access.tid - 100];
  if (access.pid == 100 && access.addr >= file_start && access.addr < file_end)
    sample.mapping = "/data";
  if (access.addr >> 63 != 0) sample.mapping = "[kernel]";
  for (const auto& [member, codes] : {std::pair{&ModelSample::op, &ops},
                                      {&ModelSample::level, &levels},
                                      {&ModelSample::snoop, &snoops},
                                      {&ModelSample::tlb, &tlbs}}) {
    const auto& [name, code] = pick(random, *codes);
    sample.*member = name;
    access.data_src |= code;
  }
  if (!sample.op.empty() && random() % 3 != 0) sample.locked = random() % 2 == 0;
  if (!sample.locked) access.data_src |= PERF_MEM_S(LOCK, NA);
  if (sample.locked == true) access.data_src |= PERF_MEM_S(LOCK, LOCKED);
  return sample;
}

}  // namespace

std::vector<ModelSample> random_samples(std::size_t count) {
  Random random = seeded();
  std::vector<ModelSample> samples;
  while (samples.size() < count)
    samples.push_back(random_sample(random, times[0] + samples.size()));
  return samples;
}

std::string to_perf_data(const std::vector<ModelSample>& samples) {
  PerfData data;
  for (std::uint32_t tid = 100; tid < 104; ++tid)
    data.comm(0, tid < 103 ? 100 : 103, tid, comms[tid - 100]);
  data.mapping(0, 100, file_start, file_end - file_start, "/data");
  for (const ModelSample& sample : samples) data.sample(sample.access);
  return data.file();
}

ModelFilter random_filter(int terms) {
  Random random = seeded();
  return random_tree(random, terms, 0);
}

std::vector<std::string> random_keys() {
  Random random = seeded();
  Arguments keys{"addr", "line", "page",  "ip",   "pid",    "tid",
                 "cpu",  "op",   "level", "comm", "mapping"};
  std::ranges::shuffle(keys, random);
  keys.resize(1 + random() % 4);
  return keys;
}

json model_key(const ModelSample& sample, const std::vector<std::string>& keys) {
  const Access& access = sample.access;
  const auto text = [](const std::string& value) { return value.empty() ? json() : json(value); };
  const auto place = [&](uint64_t size) {
    return access.addr == 0 ? json() : json(hex(access.addr / size * size));
  };
  const json all{{"addr", place(1)},
                 {"line", place(64)},
                 {"page", place(4096)},
                 {"ip", hex(access.ip)},
                 {"pid", access.pid},
                 {"tid", access.tid},
                 {"cpu", access.cpu},
                 {"op", text(sample.op)},
                 {"level", text(sample.level)},
                 {"comm", text(sample.comm)},
                 {"mapping", text(sample.mapping)}};
  json key;
  std::vector<uint64_t> places;
  for (const std::string& name : keys) {
    key[name] = all[name];
    if (name == "addr" || name == "line" || name == "page" || name == "ip")
      places.push_back(name == "ip" ? access.ip : access.addr);
  }
  if (!places.empty() && !key.contains("pid")) {
    std::erase(places, 0);
    const bool kernels_own = !places.empty() && std::ranges::min(places) >> 63 != 0;
    key["pid"] = kernels_own ? json() : all["pid"];
  }
  return key;
}

}  // namespace test
