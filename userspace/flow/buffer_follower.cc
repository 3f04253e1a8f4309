#include "flow/buffer_follower.h"

#include "model/branch.h"
#include "model/clock.h"

namespace addrtop::flow {

BufferFollower::BufferFollower(const Context& context, const HeldTrace::Owner& owner,
                               std::vector<HeldTrace::Piece> pieces)
    : context_(context),
      owner_(owner),
      pieces_(std::move(pieces)),
      decoder_(
          context.format.make_decoder(owner, pieces_.front().flags, context.code, context.losses)) {
  start_next_piece();
}

void BufferFollower::start_next_piece() {
  const HeldTrace::Piece& piece = pieces_[next_piece_++];
  time_ = std::max(time_, piece.earliest_time);
  decoder_->start(piece.bytes);
}

bool BufferFollower::advance() {
  if (decoder_->advance(*this)) return true;
  if (next_piece_ == pieces_.size()) return false;
  start_next_piece();
  return true;
}

void BufferFollower::move_to(const Moment& moment) {
  if (moment.ticks != moment_.ticks) time_ = std::max(time_, context_.format.time_of(moment.ticks));
  const bool has_moved = moment.cpu != moment_.cpu || moment.tid != moment_.tid;
  moment_ = moment;
  if (has_moved || time_ >= task_until_) find_task();
}

void BufferFollower::find_task() {
  task_until_ = end_of_time;
  code_until_ = 0;
  if (moment_.tid || !owner_.is_cpu) {
    task_ = context_.tasks.thread_at(moment_.tid.value_or(owner_.id), time_).task;
    return;
  }
  auto turns = context_.tasks.turns_from(moment_.cpu.value_or(owner_.id), time_);
  // A task's trace starts, and takes its timestamp, just before its switch is noted.
  if (turns.size() > 1 && turns[0].task.tid == AT_SPE_NOBODY && !context_.tasks.lacks_turns()) {
    turns = turns.subspan(1);
    time_ = turns[0].time;
  }
  task_ = turns[0].task;
  if (turns.size() > 1) task_until_ = turns[1].time;
}

Code BufferFollower::code_at(const Moment& moment, u64 address) {
  move_to(moment);
  if (time_ < code_until_ && code_.has_room_at(address)) return code_;
  const auto found =
      is_kernel_address(address) ? std::nullopt : context_.history.find(task_.pid, address, time_);
  if (!found) {
    context_.code.note_missing(address);
    return {};
  }
  time_ = std::max(time_, found->since);
  code_until_ = found->until;
  return code_ = context_.code.at(task_.pid, *found->mapping, address);
}

void BufferFollower::on_step(const Moment& moment, const Step& step) {
  if (!step.is_branch) return;
  move_to(moment);
  Sample sample{};
  at_spe_set_task(&sample, task_);
  sample.ip = step.from != 0 ? step.from : step.to;
  sample.time = time_;
  sample.period = 1;
  sample.event = static_cast<u8>(std::min<u16>(context_.format.event(), AT_UNKNOWN_EVENT));
  sample.flags |= AT_HAS_IP | AT_HAS_PERIOD;
  if (time_ != 0) sample.flags |= AT_HAS_TIME;
  if (is_kernel_address(sample.ip)) sample.flags |= AT_IN_KERNEL;
  if (const u32 cpu = moment.cpu.value_or(owner_.is_cpu ? owner_.id : ~u32{0}); cpu <= 0xffff) {
    sample.cpu = static_cast<u16>(cpu);
    sample.flags |= AT_HAS_CPU;
  }
  context_.out.add(sample, std::array{at_extra_header(AT_EXTRA_BRANCHES, branch_words), step.from,
                                      step.to, traced_branch_flag});
}

}  // namespace addrtop::flow
