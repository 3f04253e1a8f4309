#pragma once

#include "analysis/key_index.h"
#include "analysis/report.h"
#include "model/sink.h"

namespace addrtop {

struct CallNode {
  enum class Kind : u8 { user, kernel, object, broken };

  std::string_view name;  // empty if unknown
  Kind kind = Kind::user;
  u32 depth = 0;
  u64 samples = 0;
  double share = 0;  // with everything below it
};

struct CallPicture {
  std::vector<CallNode> nodes;  // each before those below it, which are one level deeper
  std::size_t left_out = 0;     // nodes too light to show
  u64 shortened = 0;            // samples whose chains ended early for lack of room
};

// Merges call chains by function name, in bounded memory. A chain ends in the object it touched,
// and then in the member if that object is only a mapping.
class CallTree final : public Sink {
 public:
  // `processes` must be kept at the time of each batch.
  explicit CallTree(const ProcessTable& processes) : processes_(processes) {}

  void on_samples(SampleBatch batch) override;

  // The heaviest `most` nodes; none if no sample had a chain.
  [[nodiscard]] CallPicture picture(SortBy sort, std::size_t most) const;

 private:
  // A node's kind, above its name.
  using Label = u64;

  void list_labels(const Sample& sample);
  void add_frames(const Sample& sample, u64 ip);

  const ProcessTable& processes_;
  KeyIndex index_{2};  // the parent's index plus one, and a label
  std::vector<Tally> tallies_;
  std::vector<Label> labels_;  // of one sample, innermost first
  Tally whole_;
  u64 shortened_ = 0;
  bool saw_chains_ = false;
};

}  // namespace addrtop
