// What a program outside the checkout gets from `cmake --install`.
#include <algorithm>
#include <filesystem>

#include "support/addrtop.h"
#include "support/sanitizers.h"

using namespace test;

namespace {

namespace fs = std::filesystem;

std::string succeed_in_shell(const std::string& script) {
  return succeed({"sh", "-ec", script}).out;
}

fs::path installed_file(const std::string& name) {
  for (const auto& entry : fs::recursive_directory_iterator(fs::absolute("prefix"))) {
    if (entry.path().filename() == name) return entry.path();
  }
  FAIL(name << " was not installed");
  return {};
}

// Returns the list of what was installed.
std::string install_to(const fs::path& prefix, const std::string& destdir = "") {
  const fs::path build = fs::path(paths::addrtop).parent_path();
  // With a component, the manifest of a real installation stays as it is.
  succeed({"env", "DESTDIR=" + destdir, "cmake", "--install", build, "--component", "Unspecified",
           "--prefix", prefix});
  // If root left it, its owner could build no package in this folder.
  const fs::path manifest = build / "install_manifest_Unspecified.txt";
  std::string files = read_file(manifest);
  fs::remove(manifest);
  return files;
}

// Into one folder, which is then moved to ./prefix.
void install_and_move() {
  install_to(fs::absolute("first"));
  fs::rename("first", "prefix");
}

// Each line that it prints is a word, then the pages that this delivery gave, in rising order.
void check_exact_pages(const Arguments& program, bool as_nobody) {
  const Finished finished = run(program, as_nobody ? become_nobody : nullptr);
  INFO(finished.out << finished.err);
  REQUIRE(finished.status == 0);
  std::map<std::string, Arguments> lines;
  for (const std::string& line : split(finished.out, '\n')) {
    const Arguments words = split(line, ' ');
    lines[words.at(0)].assign(words.begin() + 1, words.end());
  }
  const Arguments& touched = lines["touched"];
  REQUIRE(touched.size() == 40);
  for (const char* delivery : {"each", "batches", "rows", "bins0", "bins1"})
    CHECK(lines[delivery] == touched);
  for (const char* file : {"own.data", "own.perf"}) {
    Arguments pages;
    for (const Row& row : trace("page", {"-i", file})) pages.push_back(row.at("page"));
    std::ranges::sort(pages);
    CHECK(pages == touched);
  }
  CHECK(lines["calls"] == Arguments{"40", "3"});
  CHECK(lines["histograms"] == (as_nobody ? Arguments{"mmap", "0"} : Arguments{"bpf", "1"}));
  CHECK(lines["accesses"] == Arguments{"minor", "40", "40"});
}

}  // namespace

TEST_CASE("the examples build against the installed package both ways, and run",
          "[library][.slow]") {
  NEEDS_PLAIN_BUILD("only the plain build is installed");
  NEEDS_ROOT();
  const ScratchFolder folder;
  install_and_move();
  fs::copy(fs::path(paths::source_folder) / "tools/examples", "examples");
  fs::copy(fs::path(paths::source_folder) / "tests/workloads/sampler/exact_pages.c", "examples");
  const std::string libraries = installed_file("libaddrtop.so.1").parent_path();
  succeed({"cmake", "-S", "examples", "-B", "by_cmake",
           "-DCMAKE_PREFIX_PATH=" + fs::absolute("prefix").string()});
  succeed({"cmake", "--build", "by_cmake"});

  const std::string flags = " -pedantic -Wall -Wextra -Werror $(PKG_CONFIG_PATH=" + libraries +
                            "/pkgconfig pkg-config --cflags --libs addrtop)";
  std::map<std::string, std::string> outputs;
  for (const auto& entry : fs::directory_iterator("examples")) {
    const fs::path& source = entry.path();
    const std::string name = source.stem();
    if (name == "CMakeLists" || source.extension() == ".f90") continue;
    std::string build = source.extension() == ".c" ? "cc -std=c99 " : "c++ -std=c++20 ";
    succeed_in_shell(build.append(source).append(" -o ").append(name).append(flags));
    if (name == "exact_pages") continue;
    CHECK_FALSE(succeed({"env", "LD_LIBRARY_PATH=" + libraries, "./" + name}).out.empty());
    outputs[name] = succeed({"by_cmake/" + name}).out;
  }
  for (const char* name : {"count_region", "count_phases"}) {
    CHECK_THAT(outputs[name], contains("page-faults "));
    CHECK_THAT(outputs[name], !contains("page-faults 0"));
  }
  CHECK_THAT(outputs["sample_region"], contains("grid") && contains("By level and NUMA node"));
  CHECK_THAT(outputs["sample_batches"], contains("first address 0x"));
  check_exact_pages({"env", "LD_LIBRARY_PATH=" + libraries, "./exact_pages"}, false);
  check_exact_pages({"by_cmake/exact_pages"}, true);
  CHECK_THAT(succeed({"prefix/bin/addrtop", "--version"}).out,
             contains(succeed_in_shell("PKG_CONFIG_PATH=" + libraries +
                                       "/pkgconfig pkg-config --modversion addrtop")));
}

TEST_CASE("the Fortran example builds against the installed package both ways, and runs",
          "[library][fortran]") {
  NEEDS_PLAIN_BUILD("only the plain build is installed");
  NEEDS_ROOT();
  SKIP_UNLESS(shell("command -v gfortran").status == 0, "gfortran is not installed");
  const ScratchFolder folder;
  install_and_move();
  fs::copy(fs::path(paths::source_folder) / "tools/examples/sample_phases.f90", "app.f90");
  // A project without C or C++, as the manual has it.
  write_file("CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.25)
project(app LANGUAGES Fortran)
find_package(addrtop REQUIRED)
add_executable(app app.f90)
target_link_libraries(app PRIVATE addrtop::fortran)
)");
  succeed({"cmake", "-B", "by_cmake", "-DCMAKE_PREFIX_PATH=" + fs::absolute("prefix").string()});
  succeed({"cmake", "--build", "by_cmake"});
  const std::string libraries = installed_file("libaddrtop.so.1").parent_path();
  succeed_in_shell("export PKG_CONFIG_PATH=" + libraries +
                   "/pkgconfig; gfortran $(pkg-config --variable=fortran_module addrtop) app.f90 "
                   "$(pkg-config --libs addrtop) -o app");
  for (const Arguments& program :
       {Arguments{"by_cmake/app"}, Arguments{"env", "LD_LIBRARY_PATH=" + libraries, "./app"}}) {
    CHECK_THAT(succeed(program).out, contains("page-faults ") && !contains("page-faults 0") &&
                                         contains(" setup pressure\n") &&
                                         contains(" solve velocity\n"));
  }
}

TEST_CASE("the library exports what its C headers declare, and nothing else", "[library]") {
  NEEDS_PLAIN_BUILD("only the plain build is installed");
  const ScratchFolder folder;
  install_and_move();
  const std::string library = installed_file("libaddrtop.so");
  const std::string exported =
      succeed_in_shell("nm -D --defined-only " + library +
                       R"( | awk '$2 != "A" {sub("@.*", "", $3); print $3}' | sort)");
  CHECK_THAT(exported, contains("addrtop_event_set_read\n"));
  CHECK(exported == succeed_in_shell("cc -E -Iprefix/include prefix/include/addrtop/addrtop.h |"
                                     "grep -o 'addrtop_[a-z0-9_]*(' | tr -d '(' | sort -u"));
  CHECK_THAT(succeed({"readelf", "-d", library}).out, contains("soname: [libaddrtop.so.1]"));
  CHECK_THAT(succeed({"readelf", "-d", "prefix/bin/addrtop"}).out, !contains("libaddrtop"));

  // Each stands alone, in both languages, and includes only its own kind and the standard's.
  succeed_in_shell(
      "for header in prefix/include/addrtop/*.h; do"
      "  for compiler in 'cc -x c -std=c99' 'c++ -x c++ -std=c++11'; do"
      "    $compiler -pedantic -Wall -Wextra -Werror -fsyntax-only -Iprefix/include $header;"
      "  done;"
      "done");
  CHECK(shell("grep -rE '#include *(\"|<.*/)' prefix/include | grep -v '<addrtop/'").out.empty());
}

TEST_CASE("the installed unit runs the installed program, whose settings survive an upgrade",
          "[package]") {
  NEEDS_PLAIN_BUILD("only the plain build is installed");
  const ScratchFolder folder;
  const Arguments manifest = split(install_to("/usr/local", fs::absolute("root")), '\n');
  const Arguments found = split(succeed_in_shell("find root ! -type d -printf '/%P\\n'"), '\n');
  CHECK(std::ranges::is_permutation(manifest, found));
  CHECK_THAT(read_file("root/usr/local/lib/systemd/system/addrtop.service"),
             contains(R"(ExecStart="/usr/local/bin/addrtop" agent --config )"
                      R"("/usr/local/etc/addrtop/agent.conf")"));
  CHECK_THAT(read_file("root/usr/local/share/man/man1/addrtop.1"), contains(".TH ADDRTOP 1"));
  const std::string settings = "root/usr/local/etc/addrtop/agent.conf";
  succeed({"root/usr/local/bin/addrtop", "agent", "--check", "--config", settings});
  write_file(settings, "budget = 2%\n");
  install_to("/usr/local", fs::absolute("root"));
  CHECK(read_file(settings) == "budget = 2%\n");

  SKIP_UNLESS(shell("command -v systemd-analyze").status == 0, "systemd is not installed");
  install_to(fs::absolute("two words"));
  CHECK_THAT(
      succeed({"systemd-analyze", "verify", "two words/lib/systemd/system/addrtop.service"}).err,
      !contains("addrtop.service"));
}
