#include "flow/pt_decoder.h"

#include <algorithm>

namespace addrtop::flow {
namespace {

constexpr std::size_t most_unconfirmed = 4096;
// Only a loop of direct jumps gets this far, and the trace would never end it.
constexpr unsigned most_blocks_without_packet = 1024;

bool waits_for_flow(const PtEvent& event) {
  using Kind = PtEvent::Kind;
  return event.kind == Kind::disabled || event.kind == Kind::interrupted ||
         event.kind == Kind::position;
}

}  // namespace

void PtDecoder::start_at(Bytes piece, std::size_t offset) {
  piece_ = piece;
  next_search_ = offset;
  is_started_ = false;
  moment_ = {};
}

bool PtDecoder::advance(Follower& follower) {
  follower_ = &follower;
  for (int left = 2048; left != 0; --left) {
    if (is_started_) {
      take_step();
    } else if (next_search_ < piece_.size()) {
      seek_start();
    } else {
      return false;
    }
  }
  return true;
}

void PtDecoder::seek_start() {
  const std::size_t offset = next_pt_start(piece_, next_search_);
  // Zeroes are padding.
  losses_.skipped_bytes += offset - next_search_ -
                           static_cast<u64>(std::count(piece_.data() + next_search_,
                                                       piece_.data() + offset, std::byte{0}));
  next_search_ = offset + 1;
  if (offset == piece_.size()) return;
  is_started_ = true;
  is_in_guest_ = is_guessing_ = false;
  accept(packets_.start(piece_, offset));
}

void PtDecoder::take_step() {
  if (!event_ && packets_.has_event()) {
    PtEvent event;
    if (!accept(packets_.take_event(event))) return;
    event_ = event;
  }
  if (event_ && (ip_ == 0 || !waits_for_flow(*event_))) {
    apply(*event_);
  } else if (!event_ && packets_.is_at_end()) {
    accept(Answer::end);
  } else {
    ip_ == 0 ? skim() : follow_block();
  }
}

// Returns whether the packets have answered. Otherwise the flow is given up.
bool PtDecoder::accept(Answer answer) {
  if (answer == Answer::given) {
    moment_.ticks = packets_.ticks();
    blocks_without_packet_ = 0;
    return true;
  }
  if (answer == Answer::other_packet) {
    reject_flow();
    return false;
  }
  if (answer == Answer::end) {
    lose_flow();
    next_search_ = piece_.size();
  } else {
    is_guessing_ = false;
    reject_flow();
    next_search_ = std::max(next_search_, packets_.offset());
  }
  is_started_ = false;
  event_.reset();
  next_word_size_.reset();
  return false;
}

void PtDecoder::skim() {
  bool is_taken = false;
  if (const Answer answer = packets_.take_condition(is_taken); answer != Answer::other_packet) {
    if (accept(answer) && is_taken) ++losses_.unplaced_branches;
    return;
  }
  u64 target = 0;
  const Answer answer = packets_.take_target(target);
  if (!accept(answer == Answer::other_packet ? Answer::damage : answer)) return;
  go({0, target});
  confirm();
  is_guessing_ = true;
}

void PtDecoder::follow_block() {
  if (next_word_size_ && next_word_size_->to == ip_) {
    is_32_bit_ = next_word_size_->is_32_bit;
    next_word_size_.reset();
  }
  if (event_ && event_->at == ip_) return apply(*event_);
  const Code code = is_in_guest_ ? Code{} : follower_->code_at(moment_, ip_);
  if (!code.covers(ip_)) return lose_flow();
  const Block& block = blocks_.at(code.from(ip_), is_32_bit_);
  if (event_ && event_->at - ip_ <= block.last) return apply(*event_);
  if (block.end == Block::End::undecodable) return lose_flow();
  if (++blocks_without_packet_ > most_blocks_without_packet) return reject_flow();
  leave_block(block);
}

void PtDecoder::leave_block(const Block& block) {
  using End = Block::End;
  const u64 from = ip_ + block.last;
  const u64 next = ip_ + block.size;
  const u64 target = ip_ + block.target;
  // A call of the next instruction only fetches its address, and never returns.
  if (block.end == End::indirect_call || (block.end == End::call && target != next))
    callers_.push(next);
  if (ends_trace(block)) return;
  if (block.end == End::goes_on) {
    ip_ = next;
  } else if (block.end == End::jump || block.end == End::call) {
    go({from, target});
  } else if (event_) {
    reject_flow();  // the branch needs a packet, but the event comes before any
  } else if (block.end == End::condition) {
    follow_condition(from, target, next);
  } else {
    block.end == End::near_return ? follow_return(from) : follow_indirect(from);
  }
}

// A filter on addresses ends the trace at a direct branch too, or even between two instructions.
bool PtDecoder::ends_trace(const Block& block) {
  using End = Block::End;
  if (!event_ || event_->kind != PtEvent::Kind::disabled) return false;
  const u64 to = event_->to;
  const bool falls_out =
      to - ip_ <= block.last ||
      (to == ip_ + block.size && (block.end == End::goes_on || block.end == End::condition));
  const bool is_direct = block.end == End::jump || block.end == End::call;
  if (!falls_out && (block.end == End::goes_on || (is_direct && to != ip_ + block.target)))
    return false;
  if (!falls_out && block.end == End::near_return) callers_.pop();
  go(falls_out ? Step{to, 0, false} : Step{ip_ + block.last, to});
  confirm();
  ip_ = 0;
  event_.reset();
  return true;
}

void PtDecoder::follow_condition(u64 from, u64 target, u64 next) {
  bool is_taken = false;
  if (!accept(packets_.take_condition(is_taken))) return;
  if (is_taken) return go({from, target});
  ip_ = next;
}

void PtDecoder::follow_return(u64 from) {
  const u64 caller = callers_.pop();
  bool is_taken = false;
  const Answer answer =
      compresses_returns_ ? packets_.take_condition(is_taken) : Answer::other_packet;
  if (answer == Answer::other_packet) return follow_indirect(from);
  if (!accept(answer)) return;
  if (!is_taken) return reject_flow();
  go({from, caller});
  if (caller == 0) confirm();
}

void PtDecoder::follow_indirect(u64 from) {
  u64 target = 0;
  if (!accept(packets_.take_target(target))) return;
  go({from, target});
  confirm();
}

void PtDecoder::apply(const PtEvent& event) {
  using Kind = PtEvent::Kind;
  switch (event.kind) {
    case Kind::enabled:
      if (ip_ != 0) lose_flow();
      go({0, event.to});
      break;
    case Kind::disabled:
      // Only missing code can have made this branch.
      ++losses_.unplaced_branches;
      break;
    case Kind::interrupted: go({event.at, event.to}); break;
    case Kind::position:
      is_32_bit_ = event.is_32_bit;
      if (ip_ == 0) go({0, event.at, false});
      ip_ = event.at;
      break;
    case Kind::overflow:
      ++losses_.overflows;
      lose_flow();
      if (event.to != 0) go({0, event.to, false});
      break;
    case Kind::word_size:
      // It comes ahead of the branch into that code.
      if (event.to == 0 || ip_ == 0) {
        is_32_bit_ = event.is_32_bit;
      } else {
        next_word_size_ = event;
      }
      break;
    case Kind::guest: is_in_guest_ = event.is_in_guest; break;
    case Kind::other: break;
  }
  if (waits_for_flow(event) || ip_ == event.to) confirm();
  event_.reset();
}

void PtDecoder::go(const Step& step) {
  ip_ = step.to;
  // A guest's addresses mean nothing in the process that runs it.
  if (is_in_guest_ || (step.from == 0 && step.to == 0)) {
    losses_.unplaced_branches += step.is_branch ? 1 : 0;
    return;
  }
  unconfirmed_.emplace_back(moment_, step);
  if (unconfirmed_.size() == most_unconfirmed) confirm();
}

void PtDecoder::confirm() {
  for (const auto& [moment, step] : unconfirmed_) follower_->on_step(moment, step);
  unconfirmed_.clear();
  is_guessing_ = false;
}

void PtDecoder::lose_flow() {
  if (ip_ != 0) go({ip_, 0, false});
  confirm();
  callers_.clear();
}

// The code and the packets disagree.
void PtDecoder::reject_flow() {
  losses_.unplaced_branches += unconfirmed_.size();
  if (!is_guessing_) ++losses_.damaged_places;
  unconfirmed_.clear();
  follower_->on_step(moment_, {0, 0, false});
  ip_ = 0;
  is_guessing_ = false;
  callers_.clear();
  blocks_without_packet_ = 0;
}

}  // namespace addrtop::flow
