#pragma once

#include "model/sink.h"

namespace addrtop::cli {

// Remembers the totals as the sink got them, after every filter.
class OutcomeKeeper final : public Stage {
 public:
  using Stage::Stage;

  void on_checkpoint(const Checkpoint& checkpoint) override {
    outcome_.totals = checkpoint.totals;
    Stage::on_checkpoint(checkpoint);
  }

  void on_end(const Outcome& outcome) override {
    outcome_ = outcome;
    Stage::on_end(outcome);
  }

  [[nodiscard]] const Outcome& outcome() const { return outcome_; }

 private:
  Outcome outcome_;
};

}  // namespace addrtop::cli
