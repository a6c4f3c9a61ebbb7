#include "runtime/launch/size_search.h"

#include <algorithm>
#include <cstddef>
#include <set>
#include <utility>
#include <vector>

#include "support/status.h"

namespace subjit {
namespace {

using Sizes = std::vector<int64_t>;

constexpr double kMostBytes = 4.0 * (1 << 30);
constexpr int64_t kLargestSize = 1 << 24;
constexpr size_t kMostPrograms = 64;

// Every size up to here is tried. Above it they are a sixteenth apart.
constexpr int64_t kDenseSizes = 1024;

// After so many refusals in a row, the graph is taken to have a limit there, such as its positions.
// From a later start, one is enough.
constexpr int kMostRefusals = 4;

double BytesAt(const Program& program, SizeValues values) {
  auto bytes = static_cast<double>(program.ArenaBytesAt(values));
  for (const OutputType& type : program.OutputsAt(values)) {
    double elements = 1;
    for (const int64_t extent : type.shape) elements *= static_cast<double>(extent);
    bytes += elements * SizeOf(type.dtype);
  }
  return bytes;
}

class SizeSearch {
 public:
  SizeSearch(const std::shared_ptr<const Program>& first, WarmSizes warm)
      : first_(*first),
        warm_(warm),
        most_bytes_(std::max(kMostBytes, 4 * BytesAt(*first, {}))),
        programs_{first} {
    Sizes& start = starts_.emplace_back();
    for (const SizeRules::Input& input : first->sizes.inputs) start.push_back(input.example);
  }

  absl::StatusOr<bool> Run(std::span<const int64_t> marks) && {
    const std::vector<SizeRules::Input>& inputs = first_.sizes.inputs;
    for (size_t start = 0; start < starts_.size(); ++start) {
      for (size_t input = 0; input < inputs.size(); ++input) {
        if (!inputs[input].is_free || marks[input] < 0) continue;
        const int patience = start == 0 ? kMostRefusals : 1;
        SUBJIT_RETURN_IF_ERROR(Walk(starts_[start], input, patience, /*up=*/false));
        SUBJIT_RETURN_IF_ERROR(Walk(starts_[start], input, patience, /*up=*/true));
      }
    }
    return programs_.size() < kMostPrograms &&
           std::ranges::none_of(inputs, &SizeRules::Input::is_pinned);
  }

 private:
  // NOLINTNEXTLINE(performance-unnecessary-value-param): `starts_` grows meanwhile.
  absl::Status Walk(Sizes start, size_t input, int patience, bool up) {
    int refusals = 0;
    for (int64_t size = start[input]; refusals < patience && programs_.size() < kMostPrograms;) {
      const int64_t step = size < kDenseSizes ? 1 : size / 16;
      size += up ? step : -step;
      Sizes sizes = start;
      sizes[input] = size;
      if (size < 0 || size > kLargestSize || !Complete(sizes) ||
          BytesAt(first_, values_) > most_bytes_)
        break;
      if (IsServed(sizes)) continue;
      std::shared_ptr<const Program> program;
      if (!refused_.contains(sizes)) {
        SUBJIT_ASSIGN_OR_RETURN(program, warm_(sizes));
      }
      refusals = program == nullptr ? refusals + 1 : 0;
      if (program == nullptr) {
        refused_.insert(std::move(sizes));
      } else {
        if (!program->steps.empty()) starts_.push_back(std::move(sizes));
        programs_.push_back(std::move(program));
      }
    }
    return absl::OkStatus();
  }

  // Sets the sizes that follow from the others, and leaves the first program's formulas in
  // `values_`.
  bool Complete(Sizes& sizes) {
    const SizeRules& rules = first_.sizes;
    // A quotient may be of a size that follows from others itself.
    constexpr int kRounds = 3;
    for (int round = 0; round < kRounds; ++round) {
      if (!rules.Evaluate(sizes, values_)) return false;
      bool changes = false;
      for (size_t i = 0; i < sizes.size(); ++i) {
        const int64_t required = values_[rules.inputs[i].required];
        changes |= std::exchange(sizes[i], required) != required;
        if (sizes[i] < 0 && rules.inputs[i].example >= 0) return false;
      }
      if (!changes) break;
    }
    return true;
  }

  bool IsServed(const Sizes& sizes) {
    const auto found = std::ranges::find_if(programs_, [&](const auto& program) {
      return program->sizes.Check(sizes, values_) != Fit::kNone;
    });
    if (found == programs_.end()) return false;
    std::iter_swap(programs_.begin(), found);  // It most likely serves the next size too.
    return true;
  }

  const Program& first_;
  WarmSizes warm_;
  const double most_bytes_;
  std::vector<std::shared_ptr<const Program>> programs_;
  std::vector<Sizes> starts_;
  std::set<Sizes> refused_;
  Sizes values_;
};

}  // namespace

std::vector<FixedAxes> FixedAxesOfOutputs(const Program& program) {
  std::vector<FixedAxes> fixed;
  auto formula = program.output_extents.begin();
  for (const OutputType& type : program.outputs) {
    FixedAxes& axes = fixed.emplace_back();
    for (size_t axis = 0; axis < type.shape.size(); ++axis) axes[axis] = *formula++ == kNoFormula;
  }
  return fixed;
}

absl::StatusOr<bool> CoverAllSizes(const std::shared_ptr<const Program>& first,
                                   std::span<const int64_t> marks, WarmSizes warm) {
  return SizeSearch(first, warm).Run(marks);
}

}  // namespace subjit
