// What a sampler has found so far. result.h has the details.
#ifndef ADDRTOP_RESULT_HPP
#define ADDRTOP_RESULT_HPP

#include <addrtop/result.h>

#include <addrtop/base.hpp>
#include <iosfwd>
#include <memory>
#include <string>

namespace addrtop {
inline namespace v1 {

// The strings that it gives last as long as it does.
class Result {
 public:
  explicit Result(addrtop_sampler* sampler) {
    addrtop_result* result = nullptr;
    detail::check(addrtop_result_create(sampler, &result));
    result_.reset(result);
  }

  [[nodiscard]] addrtop_totals totals() const {
    auto totals = detail::sized<addrtop_totals>();
    detail::check(addrtop_result_totals(get(), &totals));
    return totals;
  }
  [[nodiscard]] std::vector<addrtop_accesses> accesses() const {
    return detail::list<addrtop_accesses>(
        [this](auto... rest) { return addrtop_result_accesses(get(), rest...); });
  }
  [[nodiscard]] std::vector<addrtop_row> rows() const {
    return detail::list<addrtop_row>(
        [this](auto... rest) { return addrtop_result_rows(get(), rest...); });
  }
  [[nodiscard]] addrtop_key key(std::size_t row, const std::string& name) const {
    auto key = detail::sized<addrtop_key>();
    detail::check(addrtop_result_key(get(), row, name.c_str(), &key));
    return key;
  }
  [[nodiscard]] std::vector<std::uint64_t> bins(std::uint32_t event = 0) const {
    std::size_t count = 0;
    detail::check(addrtop_result_bins(get(), event, nullptr, 0, &count));
    std::vector<std::uint64_t> bins(count);
    detail::check(addrtop_result_bins(get(), event, bins.data(), bins.size(), &count));
    return bins;
  }
  [[nodiscard]] std::string_view text() const {
    const char* text = nullptr;
    detail::check(addrtop_result_text(get(), &text));
    return text;
  }

  [[nodiscard]] addrtop_result* get() const noexcept { return result_.get(); }

 private:
  struct Destroy {
    void operator()(addrtop_result* result) const noexcept { addrtop_result_destroy(result); }
  };

  std::unique_ptr<addrtop_result, Destroy> result_;
};

template <typename Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             const Result& result) {
  return out << result.text().data();
}

}  // namespace v1
}  // namespace addrtop

#endif
