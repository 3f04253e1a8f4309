#pragma once

#include "flow/trace_decoder.h"

namespace addrtop::flow {

// Intel's Branch Trace Store has no packets: each record is one whole branch, so it needs no code.
class BtsDecoder final : public TraceDecoder {
 public:
  explicit BtsDecoder(TraceLosses& losses) : losses_(losses) {}

  void start(Bytes piece) override {
    rest_ = ByteReader(piece);
    if (piece.size() % sizeof(Entry) != 0) ++losses_.damaged_places;
  }

  bool advance(Follower& follower) override {
    for (int left = 1024; left != 0 && rest_.rest().size() >= sizeof(Entry); --left) {
      const auto entry = rest_.read<Entry>();
      // The driver fills the end of a buffer with zeroes.
      if (entry.from == 0 && entry.to == 0) continue;
      // Meeting a mapping tells the follower that its time has come, which BTS itself does not.
      follower.code_at({}, entry.from);
      follower.on_step({}, {entry.from, entry.to});
    }
    return rest_.rest().size() >= sizeof(Entry);
  }

 private:
  struct Entry {
    u64 from;
    u64 to;
    u64 flags;
  };

  TraceLosses& losses_;
  ByteReader rest_{{}};
};

}  // namespace addrtop::flow
