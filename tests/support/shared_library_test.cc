#include "support/shared_library.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

namespace subjit {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class SharedLibraryTest : public ::testing::Test {
 protected:
  void TearDown() override {
    unsetenv("TEST_LIBRARY");
    unsetenv("TEST_ROOT");
  }

  // libanl and libutil come with the C library, and nothing here links them.
  LibrarySearch search_ = {.variable = "TEST_LIBRARY",
                           .names = {"libabsent.so.2", "libabsent.so.1"},
                           .root_variable = "TEST_ROOT",
                           .default_root = "/nowhere/default"};
};

TEST_F(SharedLibraryTest, OpensTheFirstCandidateThatLoads) {
  search_.names = {"libabsent.so", "libanl.so.1", "libutil.so.1"};
  EXPECT_EQ(SharedLibrary::Open(search_).value().path(), "libanl.so.1");
}

TEST_F(SharedLibraryTest, PrefersALibraryThatIsAlreadyLoaded) {
  search_.names = {"libutil.so.1", "libc.so.6"};
  EXPECT_EQ(SharedLibrary::Open(search_).value().path(), "libc.so.6");
}

TEST_F(SharedLibraryTest, FindsFunctions) {
  setenv("TEST_LIBRARY", "libm.so.6", 1);
  const SharedLibrary library = SharedLibrary::Open(search_).value();
  double (*root)(double) = nullptr;
  ASSERT_TRUE(library.Find("sqrt", root).ok());
  EXPECT_EQ(root(9), 3);
  EXPECT_EQ(library.Find("absent", root).message(), "libm.so.6 has no function absent");
}

TEST_F(SharedLibraryTest, FailureListsEveryPathInOrderWithItsReason) {
  setenv("TEST_ROOT", "/nowhere/root", 1);
  const absl::Status status = SharedLibrary::Open(search_).status();
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_THAT(status.ToString(), ContainsRegex("TEST_LIBRARY.*"
                                               "\n  /nowhere/root/lib/libabsent.so.2: cannot open.*"
                                               "\n  /nowhere/root/lib/libabsent.so.1: cannot open.*"
                                               "\n  libabsent.so.2: cannot open.*"
                                               "\n  libabsent.so.1: cannot open.*"
                                               "\n  /nowhere/default/lib/libabsent.so.2: .*"
                                               "\n  /nowhere/default/lib/libabsent.so.1: "));
}

TEST_F(SharedLibraryTest, ANamedLibraryIsTheOnlyCandidate) {
  search_.names = {"libm.so.6"};
  setenv("TEST_LIBRARY", "/nowhere/named.so", 1);
  EXPECT_THAT(SharedLibrary::Open(search_).status().ToString(),
              AllOf(HasSubstr("TEST_LIBRARY"), HasSubstr("/nowhere/named.so: cannot open"),
                    Not(HasSubstr("libm"))));
}

}  // namespace
}  // namespace subjit
