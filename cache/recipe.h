// What a program is made from, in terms that every release understands. It keys the program,
// explains a miss, and lets another release or target make the program again.
//
// Bundles store these structs, so their fields never change.

#ifndef SUBJIT_CACHE_RECIPE_H_
#define SUBJIT_CACHE_RECIPE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/ops/signature.h"
#include "support/digest.h"
#include "support/encoding.h"

namespace subjit {

struct Recipe {
  // An ArgumentSignature.
  struct Argument {
    int32_t onnx_dtype = 0;
    Shape shape;
    Shape strides;
    bool aligned = true;
    std::optional<std::string> value;

    bool operator==(const Argument&) const = default;
    SUBJIT_FIELDS(onnx_dtype, shape, strides, aligned, value)
  };

  Digest subgraph;  // Its compilation key.
  std::vector<Argument> arguments;
  // The options that change code and are on. One may have data, after its name and a "=".
  std::vector<std::string> switches;
  std::string arch;
  Digest compiler;

  SUBJIT_FIELDS(subgraph, arguments, switches, arch, compiler)
};

struct StoredProgram {
  Recipe recipe;
  std::string program;  // Only the recipe's compiler can decode it.
  SUBJIT_FIELDS(recipe, program)
};

std::vector<Recipe::Argument> ToArguments(const Signature& signature);
absl::StatusOr<Signature> ToSignature(std::span<const Recipe::Argument> arguments);

// Why the program for `cached` does not serve `wanted`, which has the same subgraph: such as
// `input "ids": dim 1 was 128, now 131`. Their archs are not compared.
std::string DescribeChange(const Recipe& cached, const Recipe& wanted,
                           absl::FunctionRef<std::string(int)> describe_input);

}  // namespace subjit

#endif  // SUBJIT_CACHE_RECIPE_H_
