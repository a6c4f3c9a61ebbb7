// Lists the schedules that a scheduler could choose. It is written as straight-line code that asks
// at each decision, giving its best guess and the other legal answers:
//
//   Config Choose(Choices& choices) {
//     Config config = {.lanes = choices.Among(8, {1, 2, 4, 8})};
//     if (config.lanes > 1) config.streaming = choices.Either(bytes > cache_bytes);
//     return config;
//   }
//   std::vector<Config> all = Choices::Enumerate(kEveryCandidate, Choose);  // Seven.
//
// It runs once for each path through its decisions, so it must have no effects.

#ifndef SUBJIT_COMPILER_KERNEL_CHOICES_H_
#define SUBJIT_COMPILER_KERNEL_CHOICES_H_

#include <initializer_list>
#include <limits>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "support/encoding.h"

namespace subjit::kernel {

inline constexpr int kEveryCandidate = std::numeric_limits<int>::max();

// A default one always takes the best guess.
class Choices {
 public:
  Choices() = default;

  // Takes these positions in turn, and the best guess where one is out of range or none is left.
  explicit Choices(std::span<const int> positions) : records_(true) {
    for (const int position : positions) path_.push_back({position, 0});
  }

  // A position in [0, count), where 0 is the best guess.
  int Position(int count) {
    if (!records_) return 0;
    if (depth_ == path_.size()) path_.emplace_back();
    const int wanted = path_[depth_].first;
    path_[depth_] = {wanted >= 0 && wanted < count ? wanted : 0, count};
    return path_[depth_++].first;
  }

  // Per decision so far, its answer and how many it has.
  std::span<const std::pair<int, int>> taken() const { return std::span(path_).first(depth_); }

  bool Either(bool best) { return best == (Position(2) == 0); }

  // `legal` may hold `best` too.
  template <typename T>
  T Among(T best, std::span<const std::type_identity_t<T>> legal) {
    if (!records_) return best;
    std::vector<T> answers = {best};
    for (const T& other : legal) {
      if (other != best) answers.push_back(other);
    }
    return answers[Position(static_cast<int>(answers.size()))];
  }
  template <typename T>
  T Among(T best, std::initializer_list<std::type_identity_t<T>> legal) {
    return Among(best, std::span<const T>(legal.begin(), legal.size()));
  }

  // The first `limit` distinct results of choose(choices), starting with the best guess.
  template <typename Choose>
  static auto Enumerate(int limit, Choose choose) {
    Choices choices;
    choices.records_ = limit > 1;
    std::vector<std::invoke_result_t<Choose, Choices&>> configs;
    absl::flat_hash_set<std::string> seen;
    do {
      auto config = choose(choices);
      if (limit == 1 || seen.insert(Encode(config)).second) configs.push_back(std::move(config));
    } while (std::ssize(configs) < limit && choices.NextPath());
    return configs;
  }

 private:
  bool NextPath() {
    depth_ = 0;
    while (!path_.empty() && ++path_.back().first == path_.back().second) path_.pop_back();
    return !path_.empty();
  }

  bool records_ = false;
  std::vector<std::pair<int, int>> path_;  // Per decision, its answer and how many it has.
  size_t depth_ = 0;
};

}  // namespace subjit::kernel

#endif  // SUBJIT_COMPILER_KERNEL_CHOICES_H_
