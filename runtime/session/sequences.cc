#include "runtime/session/sequences.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/captures.h"
#include "runtime/device/registry/transfer.h"
#include "runtime/session/host/kernel.h"
#include "runtime/session/host/stacking.h"
#include "runtime/tensor/sequence.h"
#include "runtime/tensor/strides.h"
#include "support/status.h"

namespace subjit::host {
namespace {

using Result = absl::StatusOr<OwnedTensor>;

absl::Status Insert(Elements& elements, int64_t position, const OwnedTensor& tensor) {
  SUBJIT_RETURN_IF_ERROR(CheckHolds(tensor, Holds::kElements, "an element of a sequence"));
  SUBJIT_RETURN_IF_ERROR(CheckSequenceLength(std::ssize(elements) + 1));
  if (!elements.empty() && elements.front()->dtype != tensor.dtype) {
    return InvalidArgument("a sequence of ", Name(elements.front()->dtype), " cannot take ",
                           Name(tensor.dtype));
  }
  elements.insert(elements.begin() + position, std::make_shared<const OwnedTensor>(tensor));
  return absl::OkStatus();
}

struct Call {
  const GraphNode& node;
  Operands inputs;
  void* stream = nullptr;
  bool wants_type = false;  // No run is made, and tensors may lack their elements.

  bool Has(size_t input) const { return input < inputs.size() && inputs[input] != nullptr; }

  absl::StatusOr<const OwnedTensor*> Input(size_t input, Holds holds) const {
    if (!Has(input)) return InvalidArgument("input ", input, " cannot be left out");
    SUBJIT_RETURN_IF_ERROR(CheckHolds(*inputs[input], holds, absl::StrCat("input ", input)));
    return inputs[input];
  }

  absl::StatusOr<const Elements*> Sequence() const {
    SUBJIT_ASSIGN_OR_RETURN(const OwnedTensor* sequence, Input(0, Holds::kSequence));
    return &ElementsOf(*sequence);
  }

  absl::StatusOr<Tensor> Integers(size_t input) const {
    SUBJIT_ASSIGN_OR_RETURN(const OwnedTensor* tensor, Input(input, Holds::kElements));
    if (!IsInteger(tensor->dtype) || tensor->shape.size() > 1 || LacksData(ViewOf(*tensor))) {
      return InvalidArgument("input ", input, " must be an integer or a list of them, but is ",
                             FormatType(tensor->dtype, tensor->shape));
    }
    return ToHost(*tensor, stream);
  }

  // From 0 to `last`, which is the default. A negative one counts from `length`.
  absl::StatusOr<int64_t> Position(size_t input, int64_t length, int64_t last) const {
    int64_t position = last;
    if (Has(input)) {
      SUBJIT_ASSIGN_OR_RETURN(const Tensor given, Integers(input));
      if (given.size() != 1) return InvalidArgument("the position must be one integer");
      position = given.GetInt(0);
    }
    if (position >= -length && position <= last) return position < 0 ? position + length : position;
    return absl::OutOfRangeError(
        absl::StrCat("position ", position, " is out of range for a sequence of ", length));
  }
};

Result Construct(const Call& call) {
  Elements elements;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    SUBJIT_ASSIGN_OR_RETURN(const OwnedTensor* tensor, call.Input(i, Holds::kElements));
    SUBJIT_RETURN_IF_ERROR(Insert(elements, std::ssize(elements), *tensor));
  }
  return SequenceOf(std::move(elements));
}

Result InsertAt(const Call& call) {
  SUBJIT_ASSIGN_OR_RETURN(const Elements* old, call.Sequence());
  SUBJIT_ASSIGN_OR_RETURN(const OwnedTensor* tensor, call.Input(1, Holds::kElements));
  SUBJIT_ASSIGN_OR_RETURN(const int64_t at, call.Position(2, std::ssize(*old), std::ssize(*old)));
  Elements elements = *old;
  SUBJIT_RETURN_IF_ERROR(Insert(elements, at, *tensor));
  return SequenceOf(std::move(elements));
}

Result EraseAt(const Call& call) {
  SUBJIT_ASSIGN_OR_RETURN(const Elements* old, call.Sequence());
  SUBJIT_ASSIGN_OR_RETURN(const int64_t at,
                          call.Position(1, std::ssize(*old), std::ssize(*old) - 1));
  Elements elements = *old;
  elements.erase(elements.begin() + at);
  return SequenceOf(std::move(elements));
}

Result At(const Call& call) {
  SUBJIT_ASSIGN_OR_RETURN(const Elements* elements, call.Sequence());
  SUBJIT_RETURN_IF_ERROR(call.Input(1, Holds::kElements).status());
  const int64_t length = std::ssize(*elements);
  SUBJIT_ASSIGN_OR_RETURN(const int64_t at, call.Position(1, length, length - 1));
  return *(*elements)[at];
}

Result Length(const Call& call) {
  SUBJIT_ASSIGN_OR_RETURN(const Elements* elements, call.Sequence());
  return ToOwned(Tensor::OfInts(DType::kInt64, {}, {{std::ssize(*elements)}}));
}

absl::StatusOr<std::vector<int64_t>> SplitSizes(const Call& call, int64_t extent) {
  int64_t size = 1;
  if (call.Has(1)) {
    SUBJIT_ASSIGN_OR_RETURN(const Tensor split, call.Integers(1));
    if (!split.shape().empty()) {
      SUBJIT_RETURN_IF_ERROR(CheckSequenceLength(split.size()));
      std::vector<int64_t> sizes;
      int64_t left = extent;
      for (int64_t i = 0; i < split.size() && left >= 0; ++i) {
        sizes.push_back(split.GetInt(i));
        left = sizes.back() < 0 ? -1 : left - sizes.back();
      }
      if (left == 0) return sizes;
      return InvalidArgument("split must be sizes that add up to ", extent);
    }
    size = split.GetInt(0);
    if (size <= 0) return InvalidArgument("split is ", size, ", but must be positive");
  }
  SUBJIT_RETURN_IF_ERROR(CheckSequenceLength(extent / size));
  std::vector<int64_t> sizes(extent / size, size);
  if (extent % size != 0) sizes.push_back(extent % size);
  return sizes;
}

Result Split(const Call& call) {
  SUBJIT_ASSIGN_OR_RETURN(const OwnedTensor* x, call.Input(0, Holds::kElements));
  SUBJIT_ASSIGN_OR_RETURN(const int64_t given, AttributeOr<int64_t>(call.node, "axis", 0));
  SUBJIT_ASSIGN_OR_RETURN(const int64_t keeps, AttributeOr<int64_t>(call.node, "keepdims", 1));
  SUBJIT_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(given, std::ssize(x->shape)));
  SUBJIT_ASSIGN_OR_RETURN(const std::vector<int64_t> sizes, SplitSizes(call, x->shape[axis]));
  Elements elements;
  for (int64_t start = 0; const int64_t size : sizes) {
    elements.push_back(std::make_shared<const OwnedTensor>(
        keeps != 0 || call.Has(1) ? PartOf(*x, axis, start, size) : SliceAt(*x, axis, start)));
    start += size;
  }
  return SequenceOf(std::move(elements));
}

Result Concatenate(const Call& call) {
  SUBJIT_ASSIGN_OR_RETURN(const Elements* elements, call.Sequence());
  if (elements->empty()) return InvalidArgument("its sequence is empty");
  if (!call.node.attributes.contains("axis")) return InvalidArgument("it has no attribute axis");
  SUBJIT_ASSIGN_OR_RETURN(const int64_t given, AttributeOr<int64_t>(call.node, "axis", 0));
  SUBJIT_ASSIGN_OR_RETURN(const int64_t new_axis, AttributeOr<int64_t>(call.node, "new_axis", 0));
  const bool stacks = new_axis != 0;
  const OwnedTensor& first = *elements->front();
  SUBJIT_ASSIGN_OR_RETURN(const int axis,
                          NormalizeAxis(given, std::ssize(first.shape) + (stacks ? 1 : 0)));
  Shape shape = first.shape;
  if (stacks) shape.insert(shape.begin() + axis, 0);
  shape[axis] = 0;
  for (const auto& element : *elements) {
    Shape expected = first.shape;
    if (!stacks && element->shape.size() == shape.size()) expected[axis] = element->shape[axis];
    if (element->shape != expected ||
        __builtin_add_overflow(shape[axis], stacks ? 1 : expected[axis], &shape[axis])) {
      return InvalidArgument(FormatType(first.dtype, first.shape), " and ",
                             FormatType(element->dtype, element->shape),
                             " cannot be joined along axis ", axis);
    }
  }
  SUBJIT_RETURN_IF_ERROR(CheckedByteSize(first.dtype, shape).status());
  if (call.wants_type) return OwnedTensor{first.dtype, shape};

  SUBJIT_ASSIGN_OR_RETURN(OwnedTensor whole, AllocateTensor(first.dtype, shape, first.device));
  for (int64_t start = 0; const auto& element : *elements) {
    const int64_t size = stacks ? 1 : element->shape[axis];
    const OwnedTensor part =
        stacks ? SliceAt(whole, axis, start) : PartOf(whole, axis, start, size);
    SUBJIT_RETURN_IF_ERROR(CopyTensor(ViewOf(*element), ViewOf(part), call.stream));
    start += size;
  }
  return whole;
}

Result Optional(const Call& call) {
  if (call.Has(0)) return *call.inputs[0];
  return OwnedTensor{.shape = {0}, .holds = Holds::kNothing};
}

Result Identity(const Call& call) {
  if (call.Has(0)) return *call.inputs[0];
  return InvalidArgument("input 0 cannot be left out");
}

bool HasValue(const Call& call) { return call.Has(0) && call.inputs[0]->holds != Holds::kNothing; }

Result HasElement(const Call& call) {
  return ToOwned(Tensor::OfInts(DType::kBool, {}, {{HasValue(call) ? 1 : 0}}));
}

Result GetElement(const Call& call) {
  if (HasValue(call)) return *call.inputs[0];
  return InvalidArgument("its optional has no value");
}

using Formula = Result (*)(const Call&);

constexpr std::pair<std::string_view, Formula> kFormulas[] = {
    {"ConcatFromSequence", Concatenate},
    {"Identity", Identity},
    {"Optional", Optional},
    {"OptionalGetElement", GetElement},
    {"OptionalHasElement", HasElement},
    {"SequenceAt", At},
    {"SequenceConstruct", Construct},
    {"SequenceEmpty", Construct},
    {"SequenceErase", EraseAt},
    {"SequenceInsert", InsertAt},
    {"SequenceLength", Length},
    {"SplitToSequence", Split},
};

class SequenceOp final : public NodeRunner {
 public:
  SequenceOp(const GraphNode& node, Formula formula) : node_(node), formula_(formula) {}

  absl::Status Run(Operands inputs, std::span<OwnedTensor> outputs,
                   const CallContext& context) const override {
    SUBJIT_ASSIGN_OR_RETURN(outputs.front(), formula_({node_, inputs, context.stream}));
    return absl::OkStatus();
  }

  // A sequence is then one of types.
  absl::StatusOr<InferredValues> InferShapes(const InferredValues& inputs,
                                             FollowBody /*follow*/) const override {
    std::vector<const OwnedTensor*> operands;
    for (size_t i = 0; const InferredValue& input : inputs) {
      if (!input && node_.inputs[i] != kNoValue) return InferredValues();
      operands.push_back(input ? &*input : nullptr);
      ++i;
    }
    Result result = formula_({.node = node_, .inputs = operands, .wants_type = true});
    return result.ok() ? InferredValues{*std::move(result)} : InferredValues();
  }

 private:
  const GraphNode& node_;
  const Formula formula_;
};

// The body takes an element of each input that is a sequence, and the other inputs whole.
class SequenceMap final : public NodeRunner {
 public:
  SequenceMap(const GraphNode& node, const Executor& body)
      : node_(node), body_(body), own_(node.inputs.size() - CaptureCount(node)) {}

  absl::Status Run(Operands inputs, std::span<OwnedTensor> outputs,
                   const CallContext& context) const override {
    SUBJIT_ASSIGN_OR_RETURN(const Elements* first, (Call{node_, inputs}.Sequence()));
    std::vector<size_t> mapped;
    for (size_t i = 0; i < own_; ++i) {
      if (inputs[i]->holds != Holds::kSequence) continue;
      mapped.push_back(i);
      if (const size_t length = ElementsOf(*inputs[i]).size(); length != first->size())
        return InvalidArgument("its sequences have the lengths ", first->size(), " and ", length);
    }
    std::vector<const OwnedTensor*> operands(inputs.begin(), inputs.end());
    std::vector<OwnedTensor> results(body_.graph().outputs.size());
    std::vector<Elements> made(outputs.size());
    for (int64_t index = 0; index < std::ssize(*first); ++index) {
      for (const size_t i : mapped) operands[i] = ElementsOf(*inputs[i])[index].get();
      if (const absl::Status status = body_.Run(operands, results, context); !status.ok())
        return Annotate(status, absl::StrCat("element ", index));
      for (size_t k = 0; k < made.size(); ++k)
        SUBJIT_RETURN_IF_ERROR(Insert(made[k], index, results[k]));
    }
    for (size_t k = 0; k < made.size(); ++k) outputs[k] = SequenceOf(std::move(made[k]));
    return absl::OkStatus();
  }

  // It follows the body for the first elements.
  absl::StatusOr<InferredValues> InferShapes(const InferredValues& inputs,
                                             FollowBody follow) const override {
    InferredValues own(inputs.begin(), inputs.begin() + static_cast<ptrdiff_t>(own_));
    for (InferredValue& value : own) {
      if (!value || value->holds != Holds::kSequence) continue;
      const Elements elements = ElementsOf(*value);
      value = elements.empty() ? InferredValue() : *elements.front();
    }
    SUBJIT_RETURN_IF_ERROR(follow(body_, own).status());
    return InferredValues();
  }

 private:
  const GraphNode& node_;
  const Executor& body_;
  const size_t own_;  // Inputs, without captures.
};

}  // namespace

MaybeRunner MakeSequenceOp(const GraphNode& node, const Executor::Bodies& /*bodies*/) {
  const auto* row =
      std::ranges::find(kFormulas, node.op_type, &std::pair<std::string_view, Formula>::first);
  if (node.outputs.empty()) return InvalidArgument("it has no output");
  return std::make_unique<const SequenceOp>(node, row->second);
}

MaybeRunner MakeSequenceMap(const GraphNode& node, const Executor::Bodies& bodies) {
  SUBJIT_RETURN_IF_ERROR(RequireInputsFrom(node, 0));
  SUBJIT_ASSIGN_OR_RETURN(
      const Executor* body,
      FindBody(node, bodies, "body", std::ssize(node.inputs) - CaptureCount(node),
               std::ssize(node.outputs)));
  return std::make_unique<const SequenceMap>(node, *body);
}

}  // namespace subjit::host
