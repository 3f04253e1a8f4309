#include "capture/delivery/spe_feeder.h"

namespace addrtop {

void SpeFeeder::decode(const spe::Chunk& chunk, Bytes bytes, Sink& sink) {
  if (bytes.empty()) return;
  input_.origin = spe::origin_of(chunk, extra_);
  input_.position = chunk.position;
  // The turns in place may be another CPU's.
  input_.turns[0].time = end_of_time;
  input_.turns_last_time = 0;
  do {
    const std::size_t size = std::min<std::size_t>(bytes.size(), AT_SPE_PIECE_BYTES);
    std::memcpy(input_.bytes, bytes.data(), size);
    std::memset(input_.bytes + size, 0, AT_SPE_MAX_PACKET);
    input_.size = static_cast<u32>(size);
    input_.used = 0;
    input_.ends_chunk = size == bytes.size() ? 1 : 0;
    run_piece(sink);
    // The program keeps an unfinished record, so a piece may end at any packet.
    bytes = bytes.subspan(input_.used);
    input_.position += input_.used;
  } while (input_.ends_chunk == 0);
  make_room(sink);
}

void SpeFeeder::run_piece(Sink& sink) {
  while (true) {
    input_.threads_version = tasks_.threads_version();
    pipeline_.object().run_spe();
    switch (input_.stop) {
      case AT_SPE_NEEDS_BYTES: return;
      case AT_SPE_NEEDS_ROOM: make_room(sink); break;
      case AT_SPE_NEEDS_TURNS: supply_turns(); break;
      case AT_SPE_NEEDS_THREAD: supply_thread(); break;
      default: break;
    }
  }
}

void SpeFeeder::make_room(Sink& sink) {
  pipeline_.drain(sink);
  const std::size_t footprint =
      rings::BpfRing::footprint(sizeof(Sample) + AT_SPE_MAX_EXTRA_WORDS * sizeof(u64));
  // Half, which leaves room for the lane's open bundle.
  input_.room =
      static_cast<u32>(pipeline_.object().rings().lanes()[0].newest().size() / 2 / footprint);
}

void SpeFeeder::supply_turns() {
  const auto turns = tasks_.turns_from(input_.origin.cpu, input_.needed_time);
  const std::size_t count = std::min<std::size_t>(turns.size(), AT_SPE_TURNS);
  std::ranges::copy(turns.first(count), input_.turns);
  std::ranges::fill(std::span(input_.turns).subspan(count),
                    at_spe_turn{end_of_time, turns[count - 1].task});
  input_.turns_last_time = count < turns.size() ? turns[count].time - 1 : end_of_time;
}

void SpeFeeder::supply_thread() {
  const at_spe_thread thread = tasks_.thread_at(input_.needed_tid, input_.needed_time);
  input_.threads[input_.needed_tid % AT_SPE_THREAD_SLOTS] = {
      thread, tasks_.threads_version(), !is_member_ || is_member_(thread.task) ? 0U : 1U};
}

}  // namespace addrtop
