#include "compiler/ops/checks.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"

namespace subjit::ops {

std::string ListNames(DTypeSet dtypes) {
  std::string names;
  for (const DTypeInfo& info : kEveryDType) {
    if (dtypes.contains(info.dtype)) absl::StrAppend(&names, names.empty() ? "" : ", ", info.name);
  }
  if (const size_t last = names.rfind(", "); last != std::string::npos)
    names.replace(last, 1, " or");
  return names;
}

bool CheckRank(Value x, const char* name, int lowest, int highest) {
  if (x.rank() < lowest || x.rank() > highest) {
    x.builder().Invalid(name, " has shape ", Describe(x.dims()), "; expected rank ", lowest,
                        lowest == highest ? "" : absl::StrCat(" to ", highest));
  }
  return x.builder().ok();
}

bool CheckDims(Value x, const char* name, const Dims& dims) {
  if (x.dims() != dims) {
    x.builder().Invalid(name, " has shape ", Describe(x.dims()), "; expected ", Describe(dims));
  }
  return x.builder().ok();
}

bool CheckDType(Value x, const char* name, DTypeSet dtypes) {
  if (!dtypes.contains(x.dtype())) {
    x.builder().Invalid(name, " is ", Name(x.dtype()), "; expected ", ListNames(dtypes));
  }
  return x.builder().ok();
}

bool CheckBroadcasts(Value x, const char* name, const Dims& dims) {
  if (BroadcastDims(x.dims(), dims) != dims) {
    x.builder().Invalid(name, " has shape ", Describe(x.dims()), ", which does not broadcast to ",
                        Describe(dims));
  }
  return x.builder().ok();
}

Value WideInputOrZeros(OpContext& op, int position, const char* name, const Dims& dims) {
  const DType dtype = op.Input(0).dtype();
  if (!op.HasInput(position)) return op.builder().Full(ComputeType(dtype), dims, 0);
  CheckDims(op.Input(position), name, dims);
  CheckDType(op.Input(position), name, DTypeSet(dtype));
  return op.WideInput(position);
}

int64_t PositiveInt(OpContext& op, const char* name, std::optional<int64_t> fallback) {
  const int64_t value = op.Int(name, fallback);
  if (value >= 1 && value <= kMaxAttribute) return value;
  op.Invalid("attribute ", name, " is ", value, "; expected 1 to ", kMaxAttribute);
  return 1;
}

Value SplitAxis(Value x, const char* name, int axis, Dim parts) {
  if (!x.builder().ok()) return x;
  const Dim rest = FloorDiv(x.dim(axis), parts);
  if (rest * parts != x.dim(axis)) {
    return x.builder().Invalid("axis ", axis, " of ", name, " has extent ", x.dim(axis).value(),
                               ", which does not divide into ", parts.value(), " equal parts");
  }
  Dims dims = x.dims();
  dims[axis] = rest;
  dims.insert(dims.begin() + axis, parts);
  return Reshape(x, dims);
}

Value PerChannel(Value vector, const char* name, Value image) {
  if (!CheckDims(vector, name, {image.dim(1)})) return vector;
  Dims dims(std::max(image.rank() - 1, 1), 1);
  dims[0] = image.dim(1);
  return Reshape(vector, dims);
}

}  // namespace subjit::ops
