#pragma once

#include "analysis/key_index.h"
#include "analysis/sharing.h"
#include "top/feed.h"
#include "top/recent_samples.h"

namespace addrtop::top {

// Names the samples of each interval while their processes are as they were, and feeds the screen.
class SnapshotMaker final : public IntervalSink {
 public:
  SnapshotMaker(const Setup& setup, const ProcessTable& processes, Feed& feed);

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override { recent_.add(event); }
  void on_checkpoint() override { feed_.serve(recent_); }
  void on_interval(const Interval& interval) override;
  void on_names_forgotten() override;
  void end() { feed_.end(recent_); }

 private:
  void begin_snapshot();
  void begin_sharing();
  void add(const Sample& sample);
  u64 value(Field key, const Sample& sample);
  u64 remember_name(std::optional<u64> name);
  Entry* entry_for(std::span<const u64> site, const Entry& place, u64 bucket, bool may_add);
  void mark_shared_lines(u64 time);

  const Setup& setup_;
  const ProcessTable& processes_;
  Feed& feed_;
  RecentSamples recent_{setup_, processes_};
  Fields site_keys_;
  u64 told_ = 0;  // a bit for each field that the samples can tell
  Snapshot snapshot_;
  KeyIndex sites_;
  KeyIndex entries_;
  std::optional<HeatMap> heat_;
  std::optional<Sharing> sharing_;
  std::vector<u64> hashes_;  // of the snapshot's names, by their ids; `unknown` for others
};

}  // namespace addrtop::top
