// The Debian package, the man page and the completion. tools/test --fresh installs the package.
#include <filesystem>
#include <regex>
#include <set>

#include "support/addrtop.h"
#include "support/sanitizers.h"

using namespace test;

namespace {

namespace fs = std::filesystem;
using Words = std::set<std::string>;

fs::path build_folder() { return fs::path(paths::addrtop).parent_path(); }
fs::path packaging_file(const char* name) {
  return fs::path(paths::source_folder) / "tools/packaging" / name;
}

Words matches_of(const char* pattern, const std::string& text) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

Words listed_subcommands() {
  const std::string help = succeed(addrtop_cli + Arguments{"--help"}).out;
  return matches_of("\n  ([a-z]+)   ", help);
}

Words flags_in_help(const std::string& help) { return matches_of("(?:\n  |,)(--?[\\w-]+)", help); }

// What bash offers at the end of this line.
Words completions(const std::string& line) {
  constexpr const char* script = R"script(
    source /usr/share/bash-completion/bash_completion && source "$1"
    PATH=$2:$PATH COMP_LINE=$3 COMP_POINT=${#3}
    read -ra COMP_WORDS <<<"${3//=/ = }"
    [[ $3 == *' ' ]] && COMP_WORDS+=('')
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    _addrtop
    for word in "${COMPREPLY[@]}"; do printf '%s\n' "$word"; done)script";
  const Arguments words = split(succeed({"bash", "-c", script, "bash",
                                         packaging_file("completion.bash"), build_folder(), line})
                                    .out,
                                '\n');
  return {words.begin(), words.end()};
}

}  // namespace

TEST_CASE("the Debian package has every part, and its program does the main job",
          "[package][.slow]") {
  NEEDS_PLAIN_BUILD("the package is of the plain build");
  SKIP_UNLESS(shell("command -v dpkg-shlibdeps").status == 0, "dpkg-dev is not installed");
  const ScratchFolder folder;
  succeed({"cpack", "--config", build_folder() / "CPackConfig.cmake", "-B", fs::current_path()});
  succeed({"sh", "-ec", "mv addrtop_*.deb the.deb; dpkg-deb --raw-extract the.deb root"});

  for (const char* file :
       {"usr/include/addrtop/addrtop.hpp", "usr/share/man/man1/addrtop.1.gz",
        "usr/share/bash-completion/completions/addrtop", "usr/lib/sysusers.d/addrtop.conf",
        "usr/share/doc/addrtop/docs/commands.md", "etc/addrtop/agent.conf"}) {
    INFO(file);
    CHECK(fs::is_regular_file(fs::path("root") / file));
  }
  const std::string listing = succeed({"dpkg-deb", "--contents", "the.deb"}).out;
  CHECK_THAT(listing, contains("/libaddrtop.so.1 -> ") && !contains("/usr/local"));
  CHECK(matches_of("(?:^|\n)[-d](\\S+ \\S+)", listing) ==
        Words{"rw-r--r-- root/root", "rwxr-xr-x root/root"});
  CHECK_THAT(succeed({"dpkg-deb", "--field", "the.deb", "Depends"}).out,
             contains("libbpf1 (>= ") && contains("liburing2") && contains("systemd-sysusers"));
  CHECK(read_file("root/DEBIAN/conffiles") == "/etc/addrtop/agent.conf\n");
  CHECK_THAT(read_file("root/usr/share/doc/addrtop/copyright"),
             contains("Apache-2.0") && contains("BSD-2-Clause OR GPL-2.0-only"));
  CHECK_THAT(read_file("root/usr/lib/systemd/system/addrtop.service"),
             contains(R"(ExecStart="/usr/bin/addrtop" agent --config "/etc/addrtop/agent.conf")"));

  NEEDS_ROOT();
  succeed(
      {"env", "DPKG_ROOT=" + fs::absolute("root").string(), "root/DEBIAN/postinst", "configure"});
  CHECK_THAT(read_file("root/etc/passwd"), contains("addrtop:x:"));
  CHECK_FALSE(fs::exists("root/etc/systemd"));
  succeed({packaging_file("main-job"), "root/usr/bin/addrtop", build_folder() / "tools/demo"});
}

TEST_CASE("the man page has every subcommand, flag and example of --help", "[package]") {
  SKIP_UNLESS(shell("command -v man").status == 0, "man-db is not installed");
  const ScratchFolder folder;
  write_file("addrtop.1", succeed(addrtop_cli + Arguments{"--man-page"}).out);
  const Finished shown = succeed({"env", "MANWIDTH=200", "man", "--warnings", "-l", "addrtop.1"});
  CHECK(shown.err.empty());
  const Words in_page = matches_of("(?:\n {7}|, )(--?[\\w-]+)", shown.out);
  const Words subcommands = listed_subcommands();
  CHECK(subcommands.size() >= 9);
  for (const std::string& subcommand : subcommands) {
    INFO(subcommand);
    CHECK_THAT(shown.out, contains("\naddrtop " + subcommand + "\n"));
    const std::string help = succeed(addrtop_cli + Arguments{subcommand, "--help"}).out;
    for (const std::string& flag : flags_in_help(help)) {
      INFO(flag);
      CHECK((flag == "-h" || flag == "--help" || in_page.contains(flag)));
    }
    const Words examples = matches_of("\n  ((?:sudo )?addrtop.*)", help);
    CHECK_FALSE(examples.empty());
    for (const std::string& example : examples) CHECK_THAT(shown.out, contains(example + "\n"));
  }
}

TEST_CASE("bash completes subcommands, flags and their values", "[package]") {
  SKIP_UNLESS(fs::exists("/usr/share/bash-completion/bash_completion"),
              "bash-completion is not installed");
  const ScratchFolder folder;
  write_file("two words.data", "");
  const Words subcommands = listed_subcommands();
  CHECK(completions("addrtop ") == subcommands);
  for (const std::string& subcommand : subcommands) {
    CHECK(completions("addrtop " + subcommand + " -") ==
          flags_in_help(succeed(addrtop_cli + Arguments{subcommand, "--help"}).out));
  }
  CHECK(completions("addrtop help rep") == Words{"report"});
  CHECK(completions("addrtop --bat") == Words{"--batch"});
  CHECK(completions("addrtop report --format ") == Words{"table", "json", "csv", "html"});
  CHECK(completions("addrtop export --format=p") == Words{"pprof", "perf"});
  CHECK(completions("addrtop report --by object,f") ==
        Words{"object,field", "object,function", "object,fault"});
  CHECK(completions("addrtop record --source t") == Words{"timer"});
  CHECK(completions("addrtop stat -e page-f") == Words{"page-faults"});
  CHECK(completions("addrtop report -i tw") == Words{"two words.data"});
  CHECK(completions("addrtop record --duration ").empty());
  CHECK(completions("addrtop record -- printe").contains("printenv"));
  // Asking for a flag's values has started no run.
  CHECK_FALSE(fs::exists("addrtop.data"));
}
