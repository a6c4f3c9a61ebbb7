#include "cache/subgraph_registry.h"

#include <memory>

#include "tests/support/status.h"

namespace subjit {
namespace {

TEST(SubgraphRegistryTest, AKeyLivesAsLongAsAnyOfItsBodies) {
  const Digest key = Digest::OfBytes("two bodies");
  auto first = std::make_shared<const Graph>(Graph{.name = "first"});
  auto second = std::make_shared<const Graph>(Graph{.name = "second"});
  RegisterSubgraph(key, first);
  RegisterSubgraph(key, second);
  second = nullptr;
  EXPECT_EQ(FindSubgraph(key).value_or(nullptr), first);
  first = nullptr;
  EXPECT_THAT(FindSubgraph(key), StatusIs(absl::StatusCode::kNotFound, key.ToHex()));
}

TEST(SubgraphRegistryTest, ForgettingTheDeadSparesTheLiving) {
  const auto body = std::make_shared<const Graph>();
  RegisterSubgraph(Digest::OfBytes("living"), body);
  for (int i = 0; i < 1000; ++i) RegisterSubgraph(Digest::Of(i), std::make_shared<const Graph>());
  EXPECT_EQ(FindSubgraph(Digest::OfBytes("living")).value_or(nullptr), body);
}

}  // namespace
}  // namespace subjit
