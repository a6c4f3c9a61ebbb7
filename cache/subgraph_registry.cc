#include "cache/subgraph_registry.h"

#include <algorithm>
#include <cstddef>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"

namespace subjit {
namespace {

class Registry {
 public:
  void Add(const Digest& key, const std::shared_ptr<const Graph>& body) {
    const std::lock_guard lock(mutex_);
    bodies_[key].push_back(body);
    if (++count_ >= sweep_at_) Sweep();
  }

  std::shared_ptr<const Graph> Find(const Digest& key) {
    const std::lock_guard lock(mutex_);
    const auto found = bodies_.find(key);
    if (found == bodies_.end()) return nullptr;
    for (auto& bodies = found->second; !bodies.empty(); bodies.pop_back()) {
      if (std::shared_ptr<const Graph> body = bodies.back().lock()) return body;
    }
    return nullptr;
  }

 private:
  static constexpr size_t kFirstSweep = 64;

  // Forgets dead bodies. It runs each time the registry has doubled, so its cost per body is fixed.
  void Sweep() {
    count_ = 0;
    for (auto& [key, bodies] : bodies_) {
      std::erase_if(bodies, [](const auto& body) { return body.expired(); });
      count_ += bodies.size();
    }
    absl::erase_if(bodies_, [](const auto& entry) { return entry.second.empty(); });
    sweep_at_ = std::max(kFirstSweep, 2 * count_);
  }

  std::mutex mutex_;
  absl::flat_hash_map<Digest, std::vector<std::weak_ptr<const Graph>>> bodies_;
  size_t count_ = 0;
  size_t sweep_at_ = kFirstSweep;
};

Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

}  // namespace

void RegisterSubgraph(const Digest& key, const std::shared_ptr<const Graph>& body) {
  TheRegistry().Add(key, body);
}

absl::StatusOr<std::shared_ptr<const Graph>> FindSubgraph(const Digest& key) {
  if (std::shared_ptr<const Graph> body = TheRegistry().Find(key)) return body;
  return absl::NotFoundError(absl::StrCat(
      "unknown compilation key ", key.ToHex(),
      ": a key is registered by partitioning or loading a graph, and lives as long as that graph"));
}

}  // namespace subjit
