#include "symbols/kallsyms.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <tuple>

#include "model/sample.h"
#include "rings/unique_fd.h"

namespace addrtop {
namespace {

struct KallsymsLine {
  u64 address = 0;
  char type = 0;
  std::string_view name;
  std::string_view module;
};

// "ffffffffc0a01000 t name\t[module]"
std::vector<KallsymsLine> parse_kallsyms(std::string_view text) {
  std::vector<KallsymsLine> lines;
  while (!text.empty()) {
    std::string_view rest = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(rest.size() + 1, text.size()));
    KallsymsLine line;
    const char* end = std::from_chars(rest.begin(), rest.end(), line.address, 16).ptr;
    rest = {end, rest.end()};
    if (rest.size() < 4 || !is_kernel_address(line.address)) continue;
    line.type = rest[1];
    line.name = rest.substr(3, rest.find('\t') - 3);
    line.module = rest.substr(3 + line.name.size());
    lines.push_back(line);
  }
  return lines;
}

// The linker's labels for the ends of sections, after which anything may follow.
bool marks_an_end(std::string_view name) {
  return name == "_etext" || name == "_einittext" || name == "_edata" || name == "_end" ||
         name.starts_with("__stop_") || name.starts_with("__end_") ||
         (name.starts_with("__") && name.ends_with("text_end"));
}

}  // namespace

bool scan_kallsyms(const std::function<bool(u64, std::string_view)>& visit) {
  const rings::UniqueFd file(::open("/proc/kallsyms", O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> piece{};
  std::string text;
  while (true) {
    const ssize_t size = ::read(file.get(), piece.data(), piece.size());
    if (size <= 0) return size == 0;
    text.append(piece.data(), static_cast<std::size_t>(size));
    const std::size_t whole = text.rfind('\n') + 1;
    for (const KallsymsLine& line : parse_kallsyms(std::string_view(text).substr(0, whole))) {
      if (line.module.empty() && !visit(line.address, line.name)) return false;
    }
    text.erase(0, whole);
  }
}

Kallsyms::Kallsyms(std::string text) : text_(std::move(text)) {
  constexpr u64 page = 4096;
  std::vector<KallsymsLine> lines = parse_kallsyms(text_);
  std::ranges::stable_sort(lines, {}, &KallsymsLine::address);
  // Without CONFIG_KALLSYMS_ALL the kernel lists no variables, only a few labels among them.
  const bool lists_variables = std::ranges::any_of(
      lines, [](const KallsymsLine& line) { return line.type == 'b' && line.module.empty(); });
  auto next = lines.begin();
  for (const KallsymsLine& line : lines) {
    while (next != lines.end() && next->address <= line.address) ++next;
    if (line.name == "_text" && line.module.empty()) text_start_ = line.address;
    const bool is_code = std::string_view("tTwW").find(line.type) != std::string_view::npos;
    if ((!is_code && !lists_variables) || marks_an_end(line.name)) continue;
    u64 end = next != lines.end() ? next->address : ~u64{0};
    // BPF programs share their label, but not their memory.
    if (next == lines.end() || next->module != line.module || line.module == "\t[bpf]")
      end = std::min(end, (line.address | (page - 1)) + 1);
    symbols_.add(line.address, end,
                 {static_cast<u32>(line.name.data() - text_.data()),
                  static_cast<u16>(line.name.size()), line.type >= 'a', !line.module.empty()});
  }
  symbols_.sort([this](const Entry& entry) {
    return std::tuple{text_[entry.name] != '_', !entry.is_local, ~entry.name};
  });
}

std::optional<KernelSymbol> Kallsyms::find(u64 address) {
  const auto* range = symbols_.find(address);
  if (range == nullptr) return {};
  const Entry& entry = range->value;
  return KernelSymbol{range->start, range->end, text_.substr(entry.name, entry.length),
                      entry.is_in_module};
}

}  // namespace addrtop
