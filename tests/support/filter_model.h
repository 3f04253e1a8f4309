#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>

#include "support/perf_data.h"

// A naive model of samples, filters and keys. The random functions work inside a RapidCheck
// property.
namespace test {

// What a sample means, beside the words that encode it. Empty is absent.
struct ModelSample {
  Access access;
  std::string comm;
  std::string mapping;
  std::string op;
  std::string level;
  std::string snoop;
  std::string tlb;
  std::optional<bool> locked;
};

struct ModelFilter {
  std::string text;
  std::function<bool(const ModelSample&)> keeps;
};

// Their times rise.
std::vector<ModelSample> random_samples(std::size_t count);
std::string to_perf_data(const std::vector<ModelSample>& samples);

ModelFilter random_filter(int terms);

std::vector<std::string> random_keys();
// The members that the sample's row must have.
nlohmann::json model_key(const ModelSample& sample, const std::vector<std::string>& keys);

}  // namespace test
