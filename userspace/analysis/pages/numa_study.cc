#include "analysis/pages/address_counter.h"
#include "analysis/pages/first_touches.h"
#include "analysis/study.h"
#include "model/error.h"
#include "model/nodes.h"
#include "model/units.h"

namespace addrtop {
namespace {

constexpr std::size_t most_remote_pages = std::size_t{1} << 16;
constexpr std::size_t most_numa_rows_beside_ranking = 20;
constexpr u64 usual_last_cache = u64{32} << 20;
constexpr u64 nameless_in_numa = ~u32{0};

// Where a sample ran, and where its memory was. The hardware may tell only that the two differ.
struct Route {
  std::optional<u64> cpu_node;
  std::optional<u64> memory_node;
  bool is_remote = false;
};

// Samples by process name, name and tid.
class NumaTable {
 public:
  u32 add(const std::array<u64, 3>& key, const Route& route, const Tally& part) {
    const std::size_t row = rows_.index_of(key.data());
    localities_.resize(rows_.size());
    (route.is_remote ? localities_[row].remote : localities_[row].local) += part;
    if (route.cpu_node && route.memory_node) {
      const std::array<u64, 3> pair_key{row, *route.cpu_node, *route.memory_node};
      const std::size_t pair = pair_index_.index_of(pair_key.data());
      if (pair == pairs_.size()) pairs_.push_back({*route.cpu_node, *route.memory_node});
      pairs_[pair].tally += part;
    }
    return static_cast<u32>(row);
  }

  [[nodiscard]] std::size_t size() const { return rows_.size(); }
  [[nodiscard]] std::span<const u64> key(u32 row) const { return rows_.key(row); }

  // The rows with the most remote samples, and then those with the most.
  [[nodiscard]] std::vector<u32> order(SortBy sort, std::size_t top) const {
    std::vector<u32> order(size());
    for (u32 row = 0; row < order.size(); ++row) order[row] = row;
    std::ranges::stable_sort(order, std::greater(), [&](u32 row) {
      return std::pair{localities_[row].remote.measure(sort), localities_[row].local.measure(sort)};
    });
    keep_first(order, top);
    return order;
  }

  [[nodiscard]] std::vector<NumaRow> rows(std::span<const u32> order, SortBy sort,
                                          const NamePool& names) const {
    const auto text = [&names](u64 name) {
      return name != nameless_in_numa ? names.text(name) : "";
    };
    std::vector<std::vector<NodePair>> pairs = pair_index_.gather(order, pairs_);
    std::vector<NumaRow> all;
    for (std::size_t i = 0; i < order.size(); ++i) {
      const std::span<const u64> key = rows_.key(order[i]);
      std::ranges::stable_sort(pairs[i], std::greater(),
                               [sort](const NodePair& pair) { return pair.tally.measure(sort); });
      all.push_back({text(key[1]), text(key[0]), key[2] != 0 ? std::optional(key[2]) : std::nullopt,
                     localities_[order[i]], std::move(pairs[i])});
    }
    return all;
  }

 private:
  KeyIndex rows_{3};
  std::vector<Locality> localities_;
  KeyIndex pair_index_{3};  // row, CPU's node and memory's node
  std::vector<NodePair> pairs_;
};

class NumaStudy final : public Study {
 public:
  explicit NumaStudy(const StudyContext& context)
      : table_(context.processes),
        top_(context.request.wants_advice() ? most_numa_rows_beside_ranking : context.request.top),
        measures_faults_(source_of(context.info).measure == Measure::faults),
        first_touches_(table_) {}

  void begin(const RunInfo& info, u32 run, std::string_view input) override;
  void on_samples(SampleBatch batch) override;
  void add_to(Report& report) const override;

 private:
  // The samples of one kind of source.
  struct Tables {
    NumaTable whole;
    NumaTable objects;
    NumaTable types;
    NumaTable threads;
    Tally untold;
  };
  // An object's remote samples, by what is known of the level that served them.
  struct Stake {
    Tally from_memory;
    Tally unknown;
  };

  [[nodiscard]] std::optional<u64> cpu_node_of(const Sample& sample) const;
  [[nodiscard]] std::optional<Route> route_of(const Sample& sample) const;
  u32 add(const Sample& sample);
  u32 add_stake(const Sample& sample, u32 object);
  void weigh_stakes(std::span<const u32> order, std::span<NumaRow> objects,
                    const Report& report) const;

  const ProcessTable& table_;
  std::size_t top_;
  bool measures_faults_;  // as does the file that is being read
  bool measures_time_ = false;
  bool has_counts_ = false;
  std::size_t node_count_ = 0;
  u64 last_cache_ = usual_last_cache;
  std::vector<NodeRange> memory_nodes_;
  std::vector<std::optional<u64>> cpu_nodes_;
  Tables accesses_;
  Tables faults_;
  FirstTouches first_touches_;
  std::vector<Stake> stakes_;   // by the object's row in `accesses_`
  KeyIndex untold_objects_{3};  // with the keys of `accesses_.objects`
  std::vector<Tally> untold_by_object_;
  AddressCounter remote_pages_{page_key_size, most_remote_pages, nullptr};
  std::vector<u32> batch_objects_;
};

void NumaStudy::begin(const RunInfo& info, u32 run, std::string_view /*input*/) {
  measures_faults_ = source_of(info).measure == Measure::faults;
  measures_time_ = measures_time(info);
  has_counts_ = has_counts_ || info.aggregated;
  node_count_ = std::max(node_count_, info.host.node_cpus.size());
  if (!info.host.caches.empty()) last_cache_ = info.host.caches.back().bytes;
  memory_nodes_ = info.host.nodes;
  if (info.host.node_cpus.size() == 1) memory_nodes_ = {all_memory_on(info.host.node_cpus[0].node)};
  cpu_nodes_.clear();
  for (const NodeCpus& node : info.host.node_cpus) {
    for (const u32 cpu : parse_cpu_list(node.cpus).value_or(std::vector<u32>())) {
      if (cpu >= cpu_nodes_.size()) cpu_nodes_.resize(cpu + 1);
      cpu_nodes_[cpu] = node.node;
    }
  }
  remote_pages_.begin(info, run);
}

std::optional<u64> NumaStudy::cpu_node_of(const Sample& sample) const {
  if (!has(sample, AT_HAS_CPU) || sample.cpu >= cpu_nodes_.size()) return {};
  return cpu_nodes_[sample.cpu];
}

std::optional<Route> NumaStudy::route_of(const Sample& sample) const {
  Route route{cpu_node_of(sample), node_of(memory_nodes_, sample)};
  if (route.cpu_node && route.memory_node) {
    route.is_remote = route.cpu_node != route.memory_node;
    return route;
  }
  route.is_remote = sample.level == AT_LEVEL_REMOTE_RAM;
  if (route.is_remote || sample.level == AT_LEVEL_RAM) return route;
  return {};
}

void NumaStudy::on_samples(SampleBatch batch) {
  if (has_counts_) return;
  batch_objects_.resize(batch.size());
  for (std::size_t i = 0; i < batch.size(); ++i) batch_objects_[i] = add(*batch[i]);
  remote_pages_.add(batch, batch_objects_);
}

// Returns the group in which the sample's page is to be counted.
u32 NumaStudy::add(const Sample& sample) {
  const std::optional<u64> cpu_node = cpu_node_of(sample);
  if (cpu_node && measures_time_ && FaultSites::can_take(sample))
    first_touches_.add_kernel_time(sample, *cpu_node);
  if (!has(sample, AT_HAS_ADDR)) return AddressCounter::no_group;
  if (cpu_node && measures_faults_)
    first_touches_.add_fault(sample, *cpu_node, node_of(memory_nodes_, sample));

  Tables& tables = measures_faults_ ? faults_ : accesses_;
  const Tally part = Tally::of(sample);
  const std::optional<Route> route = route_of(sample);
  const u64 process = table_.process_name(sample).value_or(nameless_in_numa);
  const u64 name = table_.name(Field::object, sample).value_or(nameless_in_numa);
  const std::array<u64, 3> object_key{process, name, 0};
  if (!route) {
    tables.untold += part;
    if (!measures_faults_) {
      const std::size_t index = untold_objects_.index_of(object_key.data());
      untold_by_object_.resize(untold_objects_.size());
      untold_by_object_[index] += part;
    }
    return AddressCounter::no_group;
  }
  tables.whole.add({nameless_in_numa, nameless_in_numa, 0}, *route, part);
  tables.threads.add({process, table_.thread_name(sample).value_or(nameless_in_numa), sample.tid},
                     *route, part);
  if (const auto type = table_.access_of(sample).type)
    tables.types.add({nameless_in_numa, *type, 0}, *route, part);
  const u32 object = tables.objects.add(object_key, *route, part);
  const bool is_programs = !is_kernel_address(sample.addr) && name != nameless_in_numa;
  return route->is_remote && is_programs && !measures_faults_ ? add_stake(sample, object)
                                                              : AddressCounter::no_group;
}

u32 NumaStudy::add_stake(const Sample& sample, u32 object) {
  stakes_.resize(accesses_.objects.size());
  const u8 level = sample.level;
  if (level >= AT_LEVEL_L3_MISS && level <= AT_LEVEL_PMEM && level != AT_LEVEL_REMOTE_CACHE)
    stakes_[object].from_memory.add(sample);
  if (level != 0 && level != AT_LEVEL_L1_MISS && level != AT_LEVEL_L2_MISS)
    return AddressCounter::no_group;
  stakes_[object].unknown.add(sample);
  return object;
}

// Where the source tells no level, the hottest memory that fits the last cache is taken to be
// there.
void NumaStudy::weigh_stakes(std::span<const u32> order, std::span<NumaRow> objects,
                             const Report& report) const {
  std::vector<std::vector<AddressCount>> counts = remote_pages_.counts_of(order);
  for (std::size_t i = 0; i < order.size(); ++i) {
    if (order[i] >= stakes_.size()) continue;
    const Stake& stake = stakes_[order[i]];
    const AccessSpread spread(std::move(counts[i]), {});
    const double uncached = spread.footprint() ? 1 - spread.share_within(last_cache_) : 0;
    // An object's samples without a node are taken to be like its others.
    const Locality& located = objects[i].locality;
    const auto untold = untold_objects_.find(accesses_.objects.key(order[i]).data());
    const double scale =
        1 + share_of(untold ? untold_by_object_[*untold].measure(report.sort) : 0,
                     located.local.measure(report.sort) + located.remote.measure(report.sort));
    objects[i].share_at_stake = scale * share_of(stake.from_memory.measure(report.sort) +
                                                     uncached * stake.unknown.measure(report.sort),
                                                 report.whole.measure(report.sort));
  }
}

void NumaStudy::add_to(Report& report) const {
  const bool is_subject = report.subject == ReportRequest::Subject::numa;
  if (is_subject && has_counts_)
    throw usage_error("--numa needs single samples, not counts", "record again without --by");
  // Beside other samples, faults only tell who touched the memory first.
  const bool has_accesses = accesses_.whole.size() != 0 || accesses_.untold.samples != 0;
  const Tables& tables = has_accesses ? accesses_ : faults_;
  if (is_subject && tables.whole.size() == 0 && tables.untold.samples != 0) {
    throw usage_error("--numa needs the nodes of the samples' CPUs and pages, and none has both",
                      "use addrtop record, or give perf record --sample-cpu and --phys-data");
  }
  if (!is_subject && (has_counts_ || tables.whole.size() == 0)) return;

  const auto rows_of = [&](const NumaTable& table) {
    return table.rows(table.order(report.sort, top_), report.sort, table_.names());
  };
  NumaReport part{node_count_,
                  {},
                  tables.untold,
                  {},
                  rows_of(tables.objects),
                  rows_of(tables.types),
                  rows_of(tables.threads)};
  for (NumaRow& whole : rows_of(tables.whole)) {
    part.whole = whole.locality;
    part.pairs = std::move(whole.pairs);
  }
  std::ranges::sort(part.pairs, {}, [](const NodePair& pair) {
    return std::pair{pair.cpu_node, pair.memory_node};
  });
  first_touches_.explain(part.objects, report.sort);
  if (has_accesses) weigh_stakes(tables.objects.order(report.sort, top_), part.objects, report);
  if (is_subject) report.row_count = tables.objects.size();
  report.numa = std::make_shared<NumaReport>(std::move(part));
}

}  // namespace

std::unique_ptr<Study> study_numa(const StudyContext& context) {
  const bool may_advise = context.request.wants_advice() && context.info.host.node_cpus.size() > 1;
  if (context.request.subject != ReportRequest::Subject::numa && !may_advise) return nullptr;
  return std::make_unique<NumaStudy>(context);
}

}  // namespace addrtop
