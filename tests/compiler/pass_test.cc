// IR in, one pass, and the IR that should come out. Each file in passes/ is named after its pass,
// and holds cases of this form:
//
//   === ARCH: what the case shows
//   a function (compiler/ir/text.h)
//   ---
//   the dump after the pass
//
// With SUBJIT_TEST_REWRITE=1 the dumps are replaced, for you to review as a diff.

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "compiler/compile.h"
#include "compiler/ir/text.h"
#include "tests/compiler/plans.h"
#include "tests/support/status.h"

namespace subjit {
namespace {

absl::StatusOr<std::string> DumpOf(const std::string& pass, const std::string& arch,
                                   const std::string& text) {
  SUBJIT_ASSIGN_OR_RETURN(ir::Function function, ir::Parse(text));
  return RunPass(pass, std::move(function), TargetNamed(arch), {.libraries = Libraries::kAll});
}

class Pass : public ::testing::TestWithParam<std::string> {};

TEST_P(Pass, GivesTheExpectedIr) {
  const std::string path = SUBJIT_PASS_CASES "/" + GetParam() + ".ir";
  std::stringstream file;
  file << std::ifstream(path).rdbuf();
  const std::vector<std::string> cases = absl::StrSplit(file.str(), "=== ", absl::SkipEmpty());
  ASSERT_FALSE(cases.empty()) << path;
  std::string rewritten;
  for (const std::string& each : cases) {
    const auto [given, want] = std::pair<std::string, std::string>(absl::StrSplit(each, "---\n"));
    const std::string title = given.substr(0, given.find('\n'));
    SCOPED_TRACE(title);
    ASSERT_OK_AND_ASSIGN(const std::string got, DumpOf(GetParam(), title.substr(0, title.find(':')),
                                                       given.substr(title.size())));
    EXPECT_EQ(got + "\n", want.ends_with("\n\n") ? want : want + "\n");
    absl::StrAppend(&rewritten, rewritten.empty() ? "" : "\n", "=== ", given, "---\n", got);
  }
  if (std::getenv("SUBJIT_TEST_REWRITE") != nullptr) std::ofstream(path) << rewritten;
}

std::vector<std::string> PassesWithCases() {
  std::vector<std::string> names;
  for (const auto& file : std::filesystem::directory_iterator(SUBJIT_PASS_CASES))
    names.push_back(file.path().stem());
  return names;
}

INSTANTIATE_TEST_SUITE_P(Each, Pass, ::testing::ValuesIn(PassesWithCases()));

TEST(Passes, AnUnknownNameListsThoseOfTheTarget) {
  EXPECT_OK(CheckPassName(TargetNamed("sm_90"), "split-k"));
  EXPECT_THAT(CheckPassName(TargetNamed("x86-64-v3"), "split-k"),
              FailsWith("expected lower, attention, decompose, integer-products,"));
}

}  // namespace
}  // namespace subjit
