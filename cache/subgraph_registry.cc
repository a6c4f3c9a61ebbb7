#include "cache/subgraph_registry.h"

#include "absl/strings/str_cat.h"
#include "cache/weak_store.h"

namespace subjit {
namespace {

WeakStore<Graph>& Bodies() {
  static auto* const bodies = new WeakStore<Graph>;
  return *bodies;
}

}  // namespace

void RegisterSubgraph(const Digest& key, const std::shared_ptr<const Graph>& body) {
  Bodies().Add(key, body);
}

absl::StatusOr<std::shared_ptr<const Graph>> FindSubgraph(const Digest& key) {
  if (std::shared_ptr<const Graph> body = Bodies().Find(key)) return body;
  return absl::NotFoundError(absl::StrCat(
      "unknown compilation key ", key.ToHex(),
      ": a key is registered by partitioning or loading a graph, and lives as long as that graph"));
}

}  // namespace subjit
