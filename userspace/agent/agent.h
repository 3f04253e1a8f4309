#pragma once

#include "agent/settings.h"
#include "capture/live/live_source.h"
#include "run/session.h"

namespace addrtop::agent {

struct Request {
  Settings settings;
  TargetRequest target;
  SourceRequest source;  // the settings name the sources
  FilterRequest filter;
  CaptureOptions capture;
  IoChoice io;
  double budget;
  std::optional<u64> duration;
};

struct Listener {
  Notify log;  // any thread may call it
  std::function<void(const RunInfo&, const std::string& reason)> on_source;
  std::function<void(const RunInfo&, const Outcome&)> on_outcome;
};

// Samples and serves until the target ends, the duration has passed, or a signal asks to stop.
void run(Request request, const Listener& listener);

}  // namespace addrtop::agent
