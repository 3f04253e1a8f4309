#include "types/paths.h"

#include <algorithm>

namespace addrtop::types {
namespace {

// These bound the work for a union of unions.
constexpr std::size_t most_paths = 64;
constexpr int most_visits = 1024;

// Calls `visit` with each whole path.
template <typename Visit>
void walk(Path& path, u32 width, int& visits, const Visit& visit) {
  const Type& type = *path.back().type;
  const u64 offset = path.back().offset;
  bool is_last = true;
  const auto enter = [&](Step step) {
    is_last = false;
    if (++visits > most_visits) return;
    path.push_back(step);
    walk(path, width, visits, visit);
    path.pop_back();
  };
  if (type.is(Type::Kind::array)) enter({nullptr, type.element, offset % type.element->size});
  for (const Member& member : type.members) {
    if (member.is_reached(offset, width))
      enter({&member, member.type, offset - std::min(offset, member.start)});
  }
  if (is_last && (width == 0 || !type.has_parts())) visit(path);
}

template <typename Test>
void prefer(std::vector<Path>& paths, const Test& test) {
  const auto passes = [&test](const Path& path) { return test(path.back()); };
  if (std::ranges::any_of(paths, passes))
    std::erase_if(paths, [&passes](const Path& path) { return !passes(path); });
}

// `start` is where the type begins in the root. Of an array's elements, only the one around the
// offset is searched, or else the first.
void append_arrays_after(std::vector<u64>& distances, const Type& type, u64 start, u64 offset,
                         int& visits) {
  if (!type.has_parts() || ++visits > most_visits) return;
  if (type.is(Type::Kind::array)) {
    if (start > offset) distances.push_back(start - offset);
    const u64 passed = start > offset ? 0 : (offset - start) / type.element->size;
    append_arrays_after(distances, *type.element, start + passed * type.element->size, offset,
                        visits);
  }
  for (const Member& member : type.members) {
    if (member.end == open_end || start + member.end > offset)
      append_arrays_after(distances, *member.type, start + member.start, offset, visits);
  }
}

}  // namespace

std::vector<Path> paths_to(const Type& root, u64 offset, Access access) {
  std::vector<Path> paths;
  Path start{{nullptr, &root, offset}};
  int visits = 0;
  walk(start, access.width, visits, [&paths](const Path& path) {
    if (paths.size() < most_paths) paths.push_back(path);
  });
  if (paths.size() < 2) return paths;
  // An enum's tag may be hidden in the values that a member cannot have.
  prefer(paths, [](const Step& last) { return !last.is(Member::Kind::tag); });
  if (std::ranges::all_of(paths,
                          [](const Path& path) { return path.back().is(Member::Kind::bit_field); }))
    return paths;
  prefer(paths, [](const Step& last) { return last.offset == 0; });
  prefer(paths, [&access](const Step& last) { return last.type->size == access.width; });
  if (access.is_real)
    prefer(paths, [](const Step& last) { return last.type->is(Type::Kind::real); });
  return paths;
}

std::vector<u64> arrays_after(const Type& root, u64 offset) {
  std::vector<u64> distances;
  int visits = 0;
  append_arrays_after(distances, root, 0, offset, visits);
  return distances;
}

bool embeds(const Type& outer, u64 offset, const Type& inner) {
  Path start{{nullptr, &outer, offset}};
  int visits = 0;
  bool found = false;
  walk(start, 0, visits, [&](const Path& path) {
    found = found || std::ranges::any_of(path, [&inner](const Step& step) {
              return step.offset == 0 && is_same(*step.type, inner);
            });
  });
  return found;
}

}  // namespace addrtop::types
