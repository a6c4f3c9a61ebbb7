#include "cache/memory_tier.h"

#include <memory>

#include "gtest/gtest.h"

namespace subjit {
namespace {

void Put(MemoryTier& tier, int value, int64_t bytes) {
  tier.Insert(Digest::Of(value), std::make_shared<int>(value), bytes);
}

bool Has(MemoryTier& tier, int value) {
  const std::shared_ptr<const int> found = tier.Find<int>(Digest::Of(value));
  return found != nullptr && *found == value;
}

TEST(MemoryTierTest, EvictsTheLeastRecentlyUsed) {
  MemoryTier tier(30);
  for (const int value : {1, 2, 3}) Put(tier, value, 10);
  EXPECT_TRUE(Has(tier, 1));
  Put(tier, 4, 10);
  EXPECT_FALSE(Has(tier, 2));
  EXPECT_TRUE(Has(tier, 1) && Has(tier, 3) && Has(tier, 4));
  EXPECT_EQ(tier.bytes(), 30);
}

TEST(MemoryTierTest, CountsAReplacedValueOnce) {
  MemoryTier tier(100);
  Put(tier, 1, 10);
  Put(tier, 1, 25);
  EXPECT_EQ(tier.bytes(), 25);
}

TEST(MemoryTierTest, KeepsOnlyTheNewestValueOverTheLimit) {
  MemoryTier tier(10);
  Put(tier, 1, 50);
  Put(tier, 2, 50);
  EXPECT_FALSE(Has(tier, 1));
  EXPECT_TRUE(Has(tier, 2));
}

TEST(MemoryTierTest, AValueInUseOutlivesItsEntry) {
  MemoryTier tier(10);
  Put(tier, 1, 10);
  std::shared_ptr<const int> held = tier.Find<int>(Digest::Of(1));
  const std::weak_ptr<const int> watcher = held;
  tier.Clear();
  EXPECT_EQ(tier.bytes(), 0);
  EXPECT_EQ(*held, 1);
  held = nullptr;
  EXPECT_TRUE(watcher.expired());
}

}  // namespace
}  // namespace subjit
