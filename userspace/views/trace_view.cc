#include "views/trace_view.h"

#include "model/units.h"
#include "sources/source.h"
#include "views/branch_text.h"
#include "views/text_table.h"

namespace addrtop {
namespace {

constexpr std::size_t date_width = 26;

// Lines cannot wait to be measured, so each column has the width of its usual values.
std::size_t width_of(Field column) {
  return std::max(static_cast<std::size_t>(std::abs(info_of(column).width)),
                  name_of(column).size());
}

// Takes the middle out of the text from `start` on. In place, since no line may allocate.
void cut_to_width(std::string& out, std::size_t start, std::size_t width) {
  constexpr std::string_view gap = "...";
  const std::size_t length = count_code_points(std::string_view(out).substr(start));
  if (length <= width) return;
  const auto after = [&out](std::size_t place, std::size_t code_points) {
    while (code_points-- != 0)
      place += first_code_point(std::string_view(out).substr(place)).length;
    return place;
  };
  const std::size_t head_end = after(start, (width - gap.size()) / 2);
  out.replace(head_end, after(head_end, length - width + gap.size()) - head_end, gap);
}

void add_extra_columns(const ExtraState& extra, Fields& columns) {
  const auto add_if = [&columns](bool wanted, std::string_view names) {
    for (const Field column : parse_columns(names)) {
      if (wanted && !contains(columns, column)) columns.push_back(column);
    }
  };
  add_if(extra.page_size, "pagesize");
  add_if(extra.physical_address, "phys_addr,node");
  add_if(extra.latencies, "instruction_latency,issue_latency,translation_latency");
  add_if(extra.transaction, "transaction");
  add_if(extra.registers, "registers");
  add_if(extra.has_branch_stacks(), "branches");
  add_if(extra.has_call_chains(), "callchain");
}

}  // namespace

Fields default_trace_columns(const RunInfo& info, const Format& format) {
  const bool of_faults = source_of(info).measure == Measure::faults;
  const bool of_timer = source_of(info).measure == Measure::time;
  const bool timed = info.latency_unit != LatencyUnit::none;
  if (info.extra.is_of_trace) {
    return parse_columns(format.is_text() ? "time,comm,pid,tid,cpu,branches"
                                          : "time,pid,tid,cpu,ip,comm,function,srcline,branches");
  }
  Fields columns;
  if (!format.is_text()) {
    columns = parse_columns(
        "time,pid,tid,cpu,ip,addr,latency,data_src,period,comm,op,level,fault,pagesize,mapping");
    if (of_timer) columns.push_back(Field::recovery);
  } else {
    columns = parse_columns("time,comm,pid,tid,cpu,addr");
    if (timed) columns.push_back(Field::latency);
    if (of_faults) columns.push_back(Field::fault);
    if (timed && !of_faults) columns.insert(columns.end(), {Field::op, Field::level});
    if (of_timer) columns.insert(columns.end(), {Field::op, Field::recovery});
    if (!timed && info.events.size() > 1) columns.push_back(Field::event);
    columns.insert(columns.end(), {Field::field, Field::member, Field::function, Field::srcline});
  }
  add_extra_columns(info.extra, columns);
  // These come last, since programs may count the columns before them.
  if (!format.is_text()) columns.insert(columns.end(), {Field::type, Field::member});
  if (info.job.rank)
    columns.insert(format.is_text() ? columns.begin() : columns.end(), Field::rank);
  return columns;
}

TraceView::TraceView(Fields columns, const Format& format, const RunInfo& info, Grouping sizes,
                     const ProcessTable& processes, Output& output,
                     std::optional<WallClock> wall_clock)
    : columns_(std::move(columns)),
      names_branches_((info.extra.lead_up != 0 || info.extra.is_of_trace) && !format.is_rows() &&
                      contains(columns_, Field::branches)),
      prints_lead_up_(names_branches_ && info.extra.lead_up != 0 && format.is_text() &&
                      columns_.size() > 1),
      format_(format),
      info_(info),
      sizes_(std::move(sizes)),
      processes_(processes),
      output_(output),
      start_time_(info.start_time),
      wall_clock_(wall_clock) {
  if (wall_clock && format.is_text() && !contains(columns_, Field::time))
    columns_.insert(columns_.begin(), Field::time);
  if (prints_lead_up_) std::erase(columns_, Field::branches);
  sizes_.interval = 1;
  // Programs count on the header row; people are better served by an explanation alone.
  if (!format.is_rows()) return;
  std::vector<std::string_view> keys;
  if (wall_clock) keys.emplace_back("wall_time");
  for (const Field column : columns_) keys.push_back(name_of(column));
  rows_ = format.make_row_writer(output.text());
  rows_->add_heading(keys);
}

bool TraceView::reads_symbols() const {
  return names_branches_ || std::ranges::any_of(columns_, [this](Field column) {
           return (info_of(column).needs & (need::code_symbol | need::data_symbol)) != 0 ||
                  names_access(column) || (column == Field::callchain && format_.is_text());
         });
}

void TraceView::on_samples(SampleBatch batch) {
  if (format_.is_text() && !has_heading_) print_heading();
  for (const Sample* sample : batch) {
    if (format_.is_text()) print_line(*sample);
    if (format_.is_json()) print_json(*sample);
    if (format_.is_rows()) print_row(*sample);
    output_.flush_if_large();
  }
}

void TraceView::on_checkpoint(const Checkpoint& /*checkpoint*/) {
  output_.flush();
  if (wall_clock_) wall_clock_->follow_steps();
}

Cell TraceView::wall_time(const Sample& sample) {
  return has(sample, AT_HAS_TIME) ? text_cell(calendar_.iso(wall_clock_->at(sample.time))) : Cell{};
}

void TraceView::print_heading() {
  std::string& out = output_.text();
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    const std::size_t start = out.size();
    out += upper_case(name_of(columns_[column]));
    end_cell(column, start);
  }
  has_heading_ = true;
}

Cell TraceView::cell(Field column, const Sample& sample) const {
  return cell_of(column,
                 value_of(column, sample, {sizes_, processes_, info_.host.nodes, info_.job.rank}),
                 processes_.names(), info_);
}

void TraceView::print_json(const Sample& sample) {
  JsonWriter json(output_.text());
  json.open({}, '{');
  if (wall_clock_) json.add("wall_time", wall_time(sample));
  for (const Field column : columns_) {
    if (is_list(column)) {
      add_list(json, column, sample, info_.host.arch, names_branches_ ? &processes_ : nullptr);
    } else {
      json.add(name_of(column), cell(column, sample));
    }
  }
  json.close('}');
  output_.text() += '\n';
}

void TraceView::print_row(const Sample& sample) {
  if (wall_clock_) rows_->add("wall_time", wall_time(sample));
  for (const Field column : columns_) {
    const FieldInfo& field = info_of(column);
    if (field.shape == Shape::list) {
      list_.clear();
      append_list(list_, column, sample, info_.host.arch);
      rows_->add_text(field.name, list_);
    } else {
      rows_->add(field.name, cell(column, sample));
    }
  }
  rows_->end_row();
}

void TraceView::print_line(const Sample& sample) {
  std::string& out = output_.text();
  if (!start_time_) start_time_ = sample.time;
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    const Field field = columns_[column];
    const std::size_t start = out.size();
    if (is_list(field)) {
      append_list_for_people(field, sample);
      if (out.size() == start) append_cell(out, {});
    } else {
      append_for_people(field, cell(field, sample));
    }
    end_cell(column, start);
  }
  if (prints_lead_up_) append_lead_up(out, sample, processes_);
}

void TraceView::append_list_for_people(Field column, const Sample& sample) {
  std::string& out = output_.text();
  if (column == Field::callchain) return append_named_chain(out, sample, processes_);
  if (column == Field::branches && names_branches_)
    return append_named_branches(out, sample, processes_);
  append_list(out, column, sample, info_.host.arch);
}

// The formatted numbers are short enough for a string's own buffer: no line allocates.
void TraceView::append_for_people(Field column, const Cell& cell) {
  std::string& out = output_.text();
  const Shape shape = cell.kind == Cell::Kind::absent ? Shape::number : info_of(column).shape;
  if (shape == Shape::time && wall_clock_) {
    calendar_.append_local(out, wall_clock_->at(cell.number));
  } else if (shape == Shape::time) {
    const u64 since_start = cell.number - std::min(cell.number, start_time_.value_or(0));
    fmt::format_to(std::back_inserter(out), "{}.{:06}", since_start / ns_per_second,
                   since_start % ns_per_second / 1000);
  } else if (shape == Shape::latency) {
    out += format_latency(cell.number, info_.latency_unit);
  } else if (shape == Shape::size) {
    out += format_size(cell.number);
  } else {
    const std::size_t start = out.size();
    append_cell(out, cell);
    if ((changes_unseen(column) || names_access(column)) && column != columns_.back())
      cut_to_width(out, start, width_of(column));
  }
}

void TraceView::end_cell(std::size_t column, std::size_t start) {
  std::string& out = output_.text();
  const bool is_last = column + 1 == columns_.size();
  const bool is_date = wall_clock_ && columns_[column] == Field::time;
  const std::size_t width = is_date ? date_width : width_of(columns_[column]);
  // After a long name, the next cells give up their padding until the line is back in step.
  const std::size_t taken = overhang_ + count_code_points(std::string_view(out).substr(start));
  const std::size_t padding = width - std::min(width, taken);
  overhang_ = is_last ? 0 : taken + padding - width;
  if (info_of(columns_[column]).width > 0) {
    out.insert(start, padding, ' ');
  } else if (!is_last) {
    out.append(padding, ' ');
  }
  out += is_last ? '\n' : ' ';
}

}  // namespace addrtop
