#pragma once

#include <cstdint>
#include <string>
#include <vector>

// Writes the parts of a recording from docs/format.md alone, with none of the product's code.
namespace test::by_hand {

enum Kind : std::uint32_t { description = 1, samples, process_events, checkpoint, end };
enum Column : std::uint64_t { flags = 1, time, pid, latency = 8, extra_count = 16, extra_words };

inline const std::string least_description = R"({"latency_unit":"ns","host":{}})";

std::string varint(std::uint64_t value);
std::string sized(const std::string& bytes);
std::string zstd_frame(const std::string& bytes);
std::string repeated(const std::string& bytes, std::size_t times);

std::string file_start(const std::string& described = least_description);
std::string chunk(std::uint32_t kind, const std::string& payload);
// The header alone, with a payload checksum of 0.
std::string chunk_header(std::uint32_t kind, std::uint32_t size);

std::string constant_column(std::uint64_t id, std::uint64_t value);
std::string plain_column(std::uint64_t id, const std::vector<std::uint64_t>& values);
std::string extra_column(const std::vector<std::uint64_t>& words);
// One sized record.
std::string process_event(std::uint64_t kind, std::uint64_t time, const std::string& name,
                          const std::string& later_fields = "");

struct CountsSoFar {
  std::uint64_t settled_time = 0;
  std::uint64_t filtered = 0;
  std::uint64_t kept = 0;
  std::uint64_t lost = 0;

  [[nodiscard]] std::string bytes() const;
};

}  // namespace test::by_hand
