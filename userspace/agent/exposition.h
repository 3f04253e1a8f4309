#pragma once

#include "agent/figures.h"
#include "agent/http_server.h"

namespace addrtop::agent {

// Answers /metrics and /healthz. docs/agent.md promises the metrics' names.
Response respond(const Board& board, std::string_view path);

}  // namespace addrtop::agent
