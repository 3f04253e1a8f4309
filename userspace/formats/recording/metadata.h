#pragma once

#include "formats/bytes.h"
#include "model/sink.h"

// The payloads that are not samples. Decoders throw Malformed.
namespace addrtop::recording {

struct Description {
  RunInfo info;
  bool has_ip_roles = false;  // the first release did not store them
};

std::string encode_info(const RunInfo& info);
Description decode_info(Bytes payload);

void encode_process_event(const ProcessEvent& event, ByteWriter& out);
// Decodes a process event; nothing for a kind that a later version added.
std::optional<ProcessEvent> decode_process_event(Bytes record);

void encode_checkpoint(const Checkpoint& checkpoint, ByteWriter& out);
Checkpoint decode_checkpoint(Bytes payload);

}  // namespace addrtop::recording
