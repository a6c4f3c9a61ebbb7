#include "cache/disk_tier.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "tests/support/files.h"

namespace subjit {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class DiskTierTest : public ::testing::Test {
 protected:
  void SetUp() override { tier.Write(key, "test", "payload", log); }

  std::optional<std::string> Read() { return tier.Read(key, "test", log); }

  TemporaryFolder root;
  const std::string folder = root / "deep/cache";
  const Digest key = Digest::Of(1);
  const std::string name = "deep/cache/" + key.ToHex() + ".test";
  DiskTier tier{folder, /*trust_others=*/false};
  std::vector<std::string> warnings;
  const LogCallback log = [this](LogLevel, std::string_view text) { warnings.emplace_back(text); };
};

TEST_F(DiskTierTest, ReadsWhatWasWrittenInAPrivateFolder) {
  EXPECT_EQ(Read(), "payload");
  EXPECT_EQ(tier.Read(Digest::Of(2), "test", log), std::nullopt);
  EXPECT_THAT(warnings, IsEmpty());
  struct stat status {};
  ASSERT_EQ(stat(folder.c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777, 0700);
}

TEST_F(DiskTierTest, AnyDamageIsAMissUntilTheNextWrite) {
  const std::string good = ReadFile(root / name);
  for (size_t i = 0; i < good.size(); ++i) {
    std::string flipped = good;
    flipped[i] ^= 1 << i % 8;
    for (const std::string& damaged : {flipped, good.substr(0, i), good + "x"}) {
      root.Write(name, damaged);
      ASSERT_EQ(Read(), std::nullopt) << "at byte " << i;
    }
  }
  tier.Write(key, "test", "again", log);
  EXPECT_EQ(Read(), "again");
}

TEST_F(DiskTierTest, AnEntryUnderAnotherKeyIsAMiss) {
  const Digest other = Digest::Of(2);
  root.Write("deep/cache/" + other.ToHex() + ".test", ReadFile(root / name));
  EXPECT_EQ(tier.Read(other, "test", log), std::nullopt);
}

TEST_F(DiskTierTest, APipeInAnEntrysPlaceIsAMiss) {
  ASSERT_EQ(unlink((root / name).c_str()), 0);
  ASSERT_EQ(mkfifo((root / name).c_str(), 0600), 0);
  EXPECT_EQ(Read(), std::nullopt);
}

TEST_F(DiskTierTest, LoadsFromAFolderThatOthersCanWriteOnlyIfTold) {
  for (const mode_t mode : {0770, 0707}) {
    ASSERT_EQ(chmod(folder.c_str(), mode), 0);
    EXPECT_EQ(Read(), std::nullopt);
    EXPECT_EQ(DiskTier(folder, /*trust_others=*/true).Read(key, "test", log), "payload");
  }
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("other users can write")));
  ASSERT_EQ(chmod(folder.c_str(), 0755), 0);
  EXPECT_EQ(Read(), "payload");
}

TEST_F(DiskTierTest, DoesNotLoadAFileThatOthersCanWrite) {
  ASSERT_EQ(chmod((root / name).c_str(), 0666), 0);
  EXPECT_EQ(Read(), std::nullopt);
}

TEST_F(DiskTierTest, AFolderThatCannotBeWrittenWarnsOnce) {
  DiskTier blocked(root.Write("file", "") + "/cache", /*trust_others=*/false);
  blocked.Write(key, "test", "a", log);
  blocked.Write(key, "test", "b", log);
  EXPECT_EQ(blocked.Read(key, "test", log), std::nullopt);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("cannot write to the cache folder " + root.path())));
}

TEST(DefaultCacheFolderTest, FollowsXdg) {
  setenv("XDG_CACHE_HOME", "/somewhere", 1);
  EXPECT_EQ(DefaultCacheFolder(), "/somewhere/subjit");
  for (const char* const ignored : {"", "relative"}) {
    setenv("XDG_CACHE_HOME", ignored, 1);
    EXPECT_THAT(DefaultCacheFolder(), EndsWith("/.cache/subjit"));
  }
}

}  // namespace
}  // namespace subjit
