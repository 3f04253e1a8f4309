// The Fortran module, against the C headers and on pages whose faults are known.
#include <filesystem>
#include <regex>

#include "support/addrtop.h"
#include "support/sanitizers.h"

#define NEEDS_GFORTRAN() \
  SKIP_UNLESS(shell("command -v gfortran").status == 0, "gfortran is not installed")

namespace test {
namespace {

std::string public_header(const std::string& name) {
  return paths::source_folder + std::string("/userspace/include/addrtop/") + name;
}

// Calls `visit` with each match of `pattern`.
template <typename Visit>
void for_each_match(const std::string& text, const char* pattern, Visit visit) {
  const std::regex expression(pattern);
  for (std::sregex_iterator match(text.begin(), text.end(), expression), end; match != end; ++match)
    visit(*match);
}

TEST_CASE("the Fortran module has the constants, layouts and functions of the C headers",
          "[library][fortran]") {
  NEEDS_GFORTRAN();
  const ScratchFolder folder;
  std::string headers;
  for (const char* name : {"base.h", "counting.h", "sampling.h", "result.h", "marks.h"})
    headers += read_file(public_header(name));
  headers = std::regex_replace(headers, std::regex(R"(/\*[^]*?\*/)"), "");
  const std::string module = read_file(public_header("addrtop.f90"));
  for_each_match(headers, R"((addrtop_\w+)\()", [&](const std::smatch& function) {
    INFO(function.str(1));
    CHECK(module.find("name=\"" + function.str(1) + "\"") != std::string::npos);
  });

  // Two programs print the same facts, each as its own compiler sees them.
  std::string in_c;
  std::string in_fortran;
  std::string variables;
  const auto print = [&](const std::string& label, const std::string& c,
                         const std::string& fortran) {
    in_c += "printf(\"" + label + " %ld\\n\", (long)" + c + ");\n";
    in_fortran += "print '(a, i0)', '" + label + " ', " + fortran + "\n";
  };
  for_each_match(headers, R"((ADDRTOP_\w+) =)",
                 [&](const std::smatch& name) { print(name[1], name[1], name[1]); });
  for_each_match(headers, R"(struct (\w+) \{([^}]*)\})", [&](const std::smatch& record) {
    const std::string type = record[1];
    const std::string variable = "a_" + type;
    variables += "type(" + type + ") :: " + variable + "\n";
    print(type, "sizeof(" + type + ")", "c_sizeof(" + variable + ")");
    for_each_match(record[2], R"((\w+);)", [&](const std::smatch& member) {
      const std::string name = member[1];
      const std::string part = variable + "%" + name;
      print(name, "offsetof(" + type + ", " + name + ")",
            "loc(" + part + ") - loc(" + variable + ")");
      print(name, "sizeof((" + type + "*)0)->" + name, "sizeof(" + part + ")");
    });
  });
  write_file("facts.c",
             "#include <addrtop/addrtop.h>\n#include <stdio.h>\nint main(void) {\n" + in_c + "}\n");
  // Only the module's declarations are needed, the private ones too.
  const std::string declarations = module.substr(0, module.find("  public :: "));
  write_file("facts.f90", std::regex_replace(declarations, std::regex("\n  private\n"), "\n") +
                              "end module\nuse addrtop\nimplicit none\n" + variables + in_fortran +
                              "end\n");
  succeed({"cc", "-I" + public_header(".."), "facts.c", "-o", "of_c"});
  succeed({"gfortran", "-ffree-line-length-none", "facts.f90", "-o", "of_fortran"});
  const std::string facts = succeed({"./of_c"}).out;
  CHECK_THAT(facts, contains("ADDRTOP_ERROR_FORKED 10\n") && contains("addrtop_count 56\n"));
  CHECK(split(succeed({"./of_fortran"}).out, '\n') == split(facts, '\n'));
}

TEST_CASE("a Fortran program counts, samples and marks its known pages", "[library][fortran]") {
  NEEDS_PLAIN_BUILD("gfortran cannot link the sanitized library");
  NEEDS_ROOT();
  NEEDS_GFORTRAN();
  const ScratchFolder folder;
  const std::string build = std::filesystem::path(paths::addrtop).parent_path();
  const std::string sources = paths::source_folder + std::string("/tests/workloads/fortran/");
  succeed({"cc", "-c", sources + "fresh_pages.c"});
  succeed({"gfortran", "-std=f2018", "-O2", "-Wall", "-Wextra", "-Werror", "-c",
           public_header("addrtop.f90")});
  succeed({"gfortran", "-std=f2018", "-O2", sources + "known_pages.f90", "addrtop.o",
           "fresh_pages.o", "-L" + build, "-Wl,-rpath," + build, "-laddrtop", "-o", "known_pages"});
  std::map<std::string, std::string> lines;
  for (const std::string& line : split(succeed({"./known_pages"}).out, '\n'))
    lines[line.substr(0, line.find(' '))] = line.substr(line.find(' ') + 1);

  CHECK(lines["events"] == "2 task-clock ns");
  const Arguments counts = split(lines["counts"], ' ');
  // The program's code and stack may fault too.
  for (std::size_t phase = 0; phase < 3; ++phase) {
    CHECK(number(counts.at(phase)) >= 200 + 100 * phase);
    CHECK(number(counts.at(phase)) < 250 + 100 * phase);
  }
  CHECK_THAT(lines["presets"], contains(" l2-data-misses "));

  CHECK(lines["path"] == "mmap");
  CHECK(lines["kept"] == "23 23 23 23");
  CHECK(lines["pages"] == "1 2 3 4 5 6 7 8 9 10 11 12 19 20 21 22 23 24 25 26 13 14 15");
  CHECK(lines["bins"] == "10 7 6 0");
  const std::string cut_name(63, 'n');
  CHECK(lines["row1"] == "12 outer left");
  CHECK(lines["row2"] == "5 " + cut_name + " right");
  CHECK(lines["row3"] == "3 outer [anon]");
  CHECK(lines["row4"] == "2 " + cut_name + " left");
  CHECK(lines["row5"] == "1 " + cut_name + " [anon]");
  CHECK(lines["text"] == "T");
  CHECK(report({"-i", "own.data", "--filter", "object == left"}).at("totals").at("kept") == 14);

  CHECK(lines["gaps"] == "2 2 2 0 0 0 2 2");
  CHECK(lines["statuses"] == "2 2 0 2 4 4");
  CHECK_THAT(lines["error"], contains("another-bad-name"));
  CHECK_THAT(lines["words"], contains("event"));
  CHECK("addrtop " + lines["version"] + "\n" == succeed(addrtop_cli + Arguments{"--version"}).out);
  const Finished stopped = run({"./known_pages", "unchecked"});
  CHECK(stopped.status != 0);
  CHECK_THAT(stopped.err, contains("addrtop: ") && contains("no-such-event"));
}

}  // namespace
}  // namespace test
