/* Gathers the packets of Arm's Statistical Profiling Extension into records. */
#pragma once

#include "shared.h"

/* The packets that mean something here. A record has each at most once. */
enum at_spe_field {
  AT_SPE_PC,
  AT_SPE_BRANCH_TARGET,
  AT_SPE_DATA_ADDR,
  AT_SPE_PHYS_ADDR,
  AT_SPE_TOTAL_LATENCY,
  AT_SPE_ISSUE_LATENCY,
  AT_SPE_TRANSLATION_LATENCY,
  AT_SPE_OPERATION, /* the class, above the payload's 8 bits */
  AT_SPE_EVENTS,
  AT_SPE_SOURCE,
  AT_SPE_CONTEXT_EL1,
  AT_SPE_CONTEXT_EL2,
  AT_SPE_TIMESTAMP,
  AT_SPE_END,
  AT_SPE_UNKNOWN, /* an address or a counter of a later version, or of one vendor */
  AT_SPE_PADDING,
  AT_SPE_FIELDS,
  AT_SPE_DAMAGE = AT_SPE_FIELDS,
};

/* No packet is longer. This many bytes must be readable wherever one is parsed. */
enum { AT_SPE_MAX_PACKET = 16 };

struct at_spe_packet {
  __u64 payload;
  __u32 field;
  __u32 length;
};

/* All zero at the start of a stream. */
struct at_spe_parser {
  __u64 values[AT_SPE_FIELDS]; /* stale unless the field is present */
  __u32 present;               /* a bit for each field of the record so far */
  __u32 opener;                /* its first field */
  __u32 is_spoiled;
  __u32 follows_loss;
  __u64 damaged_packets;
  __u64 lost_records;
};

AT_INLINE __u64 at_spe_load(const __u8* bytes) {
#ifdef __cplusplus
  __u64 word = 0;
  __builtin_memcpy(&word, bytes, sizeof word);
  return word;
#else
  /* For BPF, memcpy becomes eight loads. Both architectures allow an unaligned one. */
  return *(const __u64*)bytes;
#endif
}

/* Addresses and counters. `high_index` comes from an extended header. */
AT_INLINE __u32 at_spe_indexed_field(__u32 header, __u32 high_index) {
  const __u32 index = high_index << 3 | (header & 7);
  if ((header & 0xf8) == 0xb0) return index < 4 ? AT_SPE_PC + index : (__u32)AT_SPE_UNKNOWN;
  if ((header & 0xf8) != 0x98) return AT_SPE_DAMAGE;
  return index < 3 ? AT_SPE_TOTAL_LATENCY + index : (__u32)AT_SPE_UNKNOWN;
}

AT_INLINE __u32 at_spe_field_of(__u32 header) {
  if (header & 0x80) return at_spe_indexed_field(header, 0);
  if (header == 0x71) return AT_SPE_TIMESTAMP;
  if ((header & 0xcf) == 0x42) return AT_SPE_EVENTS;
  if ((header & 0xcf) == 0x43) return AT_SPE_SOURCE;
  if ((header & 0xfc) == 0x48) return AT_SPE_OPERATION;
  if ((header & 0xfe) == 0x64) return AT_SPE_CONTEXT_EL1 + (header & 1);
  return (header & 0xfe) == 0x66 ? AT_SPE_UNKNOWN : AT_SPE_DAMAGE;
}

AT_INLINE __u32 at_spe_payload_length(__u32 header) { return 1U << ((header >> 4) & 3); }

/* `position` is that of `bytes` in the AUX buffer. The packet is whole only if its length is no
 * more than the bytes that are left, and those that are readable beyond them must be zero. */
AT_INLINE struct at_spe_packet at_spe_read_packet(const __u8* bytes, __u64 position) {
  const __u64 start = at_spe_load(bytes);
  __u32 header = start & 0xff;
  struct at_spe_packet packet = {0, AT_SPE_PADDING, 1};
  if (header == 0x00) {
    if ((__u32)start == 0) packet.length = start == 0 ? 8 : 4;
    return packet;
  }
  if (header == 0x01) {
    packet.field = AT_SPE_END;
    return packet;
  }
  __u32 header_length = 1;
  if ((header & 0xfc) == 0x20) {
    const __u32 low_bits = header & 3;
    header = (start >> 8) & 0xff;
    if (header == 0x00) {
      const __u32 alignment = 2U << low_bits;
      packet.length = alignment - ((__u32)position & (alignment - 1));
      if (packet.length < 2) packet.length = 2;
      return packet;
    }
    packet.field = at_spe_indexed_field(header, low_bits);
    packet.payload = at_spe_load(bytes + 2);
    header_length = 2;
  } else {
    packet.field = at_spe_field_of(header);
    packet.payload = at_spe_load(bytes + 1);
  }
  if (packet.field == AT_SPE_DAMAGE) return packet;
  const __u32 payload_length = at_spe_payload_length(header);
  packet.length = header_length + payload_length;
  packet.payload &= ~0ULL >> (64 - 8 * payload_length);
  if (packet.field == AT_SPE_OPERATION) packet.payload |= (header & 3) << 8;
  return packet;
}

AT_INLINE bool at_spe_has(const struct at_spe_parser* parser, __u32 field) {
  return ((parser->present >> field) & 1) != 0;
}

AT_INLINE void at_spe_next_record(struct at_spe_parser* parser) {
  parser->present = 0;
  parser->is_spoiled = 0;
}

/* Gives up the record so far, if there is one. */
AT_INLINE void at_spe_abandon_record(struct at_spe_parser* parser) {
  if (parser->present == 0 && !parser->is_spoiled) return;
  /* After damage a payload byte can pass for an end. What follows is the same record's rest. */
  if (!parser->follows_loss || at_spe_has(parser, AT_SPE_PC)) parser->lost_records++;
  parser->follows_loss = 1;
  at_spe_next_record(parser);
}

AT_INLINE void at_spe_spoil_record(struct at_spe_parser* parser) {
  /* Packets have no marks to find them by, so the rest of the record tells nothing more. */
  if (!parser->is_spoiled && (!parser->follows_loss || at_spe_has(parser, AT_SPE_PC))) {
    parser->damaged_packets++;
  }
  parser->is_spoiled = 1;
}

/* `cut` says that the stream ends inside a packet. */
AT_INLINE void at_spe_end_stream(struct at_spe_parser* parser, bool cut) {
  if (cut) at_spe_spoil_record(parser);
  at_spe_abandon_record(parser);
  parser->follows_loss = 0;
}

/* Returns whether the packet completes a sound record. The caller then uses it and calls
 * at_spe_next_record. */
AT_INLINE bool at_spe_add_packet(struct at_spe_parser* parser, __u32 field, __u64 payload) {
  if (field == AT_SPE_PADDING || field == AT_SPE_UNKNOWN) return false;
  if (field >= AT_SPE_FIELDS) {
    at_spe_spoil_record(parser);
    return false;
  }
  if (at_spe_has(parser, field)) {
    /* The hardware leaves a record without its end when the buffer fills. */
    if (field == parser->opener && !parser->is_spoiled) {
      at_spe_abandon_record(parser);
    } else {
      at_spe_spoil_record(parser);
    }
  }
  if (parser->present == 0) parser->opener = field;
  parser->present |= 1U << field;
#ifndef __cplusplus
  /* Keeps clang from dropping the mask, which the verifier needs. */
  asm volatile("" : "+r"(field));
#endif
  parser->values[field % AT_SPE_FIELDS] = payload;
  if (field != AT_SPE_TIMESTAMP && field != AT_SPE_END) return false;

  if (parser->is_spoiled || !at_spe_has(parser, AT_SPE_PC) ||
      !at_spe_has(parser, AT_SPE_OPERATION)) {
    at_spe_abandon_record(parser);
    return false;
  }
  parser->follows_loss = 0;
  return true;
}
