#pragma once

#include "model/message.h"
#include "model/units.h"
#include "sources/source.h"

namespace addrtop::agent {

struct Endpoint {
  std::string host = "127.0.0.1";
  u16 port = 9747;
};

struct SeriesLimits {
  std::size_t most = 100;  // label sets of one metric and source
  u64 ttl = 300 * ns_per_second;
};

struct SpoolSettings {
  std::string folder;  // empty for none
  u64 size = u64{1} << 30;
  u64 age = 86'400 * ns_per_second;
  u64 rotation = 600 * ns_per_second;
  bool is_flight_only = false;
};

struct FlightSettings {
  u64 window = 10 * ns_per_second;
  u64 size = u64{8} << 20;
  std::optional<Latency> trigger;
  u64 pause = 60 * ns_per_second;
};

struct Settings {
  std::vector<const SourceKind*> sources;  // null stands for auto, which is the default
  Endpoint listen;
  std::string user;  // empty to stay who we are
  SeriesLimits series;
  SpoolSettings spool;
  FlightSettings flight;
};

}  // namespace addrtop::agent
