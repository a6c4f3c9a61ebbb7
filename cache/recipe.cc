#include "cache/recipe.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "support/status.h"

namespace subjit {
namespace {

template <typename Before, typename Now>
std::string WasNow(const std::string& what, const Before& before, const Now& now) {
  return absl::StrCat(what, " was ", before, ", now ", now);
}

std::string DTypeName(int32_t onnx_dtype) {
  const std::optional<DType> dtype = DTypeFromOnnx(onnx_dtype);
  return dtype ? Name(*dtype) : "unknown";
}

std::string Layout(const Shape& strides) {
  return strides.empty() ? "dense" : absl::StrCat("strides [", absl::StrJoin(strides, ","), "]");
}

std::string OptionSet(const Recipe& recipe) {
  std::vector<std::string> names = recipe.switches;
  std::erase_if(names, [](const std::string& name) { return name.find('=') != name.npos; });
  return names.empty() ? "none" : absl::StrJoin(names, ",");
}

std::string DescribeChange(const Recipe::Argument& before, const Recipe::Argument& now) {
  if (before.onnx_dtype != now.onnx_dtype) {
    return WasNow("dtype", DTypeName(before.onnx_dtype), DTypeName(now.onnx_dtype));
  }
  if (before.shape.size() != now.shape.size()) {
    return WasNow("rank", before.shape.size(), now.shape.size());
  }
  if (const auto [old, changed] = std::ranges::mismatch(before.shape, now.shape);
      old != before.shape.end()) {
    return WasNow(absl::StrCat("dim ", old - before.shape.begin()), *old, *changed);
  }
  if (before.strides != now.strides) {
    return WasNow("layout", Layout(before.strides), Layout(now.strides));
  }
  if (before.aligned != now.aligned) return "its alignment changed";
  return "its elements, which determine shapes, changed";
}

}  // namespace

std::vector<Recipe::Argument> ToArguments(const Signature& signature) {
  std::vector<Recipe::Argument> arguments;
  arguments.reserve(signature.size());
  // A growth is among the switches.
  for (const auto& [dtype, shape, strides, aligned, value, growth] : signature) {
    arguments.push_back({Info(dtype).onnx_code, shape, strides, aligned, value});
  }
  return arguments;
}

absl::StatusOr<Signature> ToSignature(std::span<const Recipe::Argument> arguments) {
  Signature signature;
  for (const auto& [onnx_dtype, shape, strides, aligned, value] : arguments) {
    const std::optional<DType> dtype = DTypeFromOnnx(onnx_dtype);
    if (!dtype) return Unimplemented("ONNX's dtype ", onnx_dtype, " is not supported");
    SUBJIT_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(*dtype, shape));
    if ((!strides.empty() && strides.size() != shape.size()) || (value && value->size() != bytes)) {
      return InvalidArgument("a stored signature contradicts itself");
    }
    signature.push_back({*dtype, shape, strides, aligned, value});
  }
  return signature;
}

std::string DescribeChange(const Recipe& cached, const Recipe& wanted,
                           absl::FunctionRef<std::string(int)> describe_input) {
  if (cached.compiler != wanted.compiler) return "compiler changed";
  if (OptionSet(cached) != OptionSet(wanted)) {
    return WasNow("the option set", OptionSet(cached), OptionSet(wanted));
  }
  const auto [before, now] = std::ranges::mismatch(cached.arguments, wanted.arguments);
  if (before == cached.arguments.end() || now == wanted.arguments.end()) {
    return cached.switches == wanted.switches
               ? "its entry was evicted or damaged"
               : "the plan of a custom op, or which inputs a state holds, changed";
  }
  return absl::StrCat(describe_input(static_cast<int>(now - wanted.arguments.begin())), ": ",
                      DescribeChange(*before, *now));
}

}  // namespace subjit
