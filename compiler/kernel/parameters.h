// Turns what varies in a scheduled kernel into run-time parameters, so that one piece of code
// serves many shapes.

#ifndef SUBJIT_COMPILER_KERNEL_PARAMETERS_H_
#define SUBJIT_COMPILER_KERNEL_PARAMETERS_H_

#include <cstdint>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/kernel/plan.h"
#include "support/encoding.h"

namespace subjit::kernel {

class ParameterTable {
 public:
  // With `share`, a kernel's equal extents and strides become one parameter, which saves
  // index arithmetic.
  explicit ParameterTable(bool share) : share_(share) {}

  // Replaces each varying Dim within `value` by a parameter.
  void Extract(Dim& dim);
  void Extract(Kernel& kernel);
  template <typename T>
  void Extract(T& value) {
    if constexpr (encoding::Record<T>) {
      std::apply([&](auto&... field) { (Extract(field), ...); }, value.fields());
    } else if constexpr (encoding::Optional<T>) {
      if (value) Extract(*value);
    } else if constexpr (encoding::Variant<T>) {
      std::visit([&](auto& alternative) { Extract(alternative); }, value);
    } else if constexpr (encoding::Resizable<T>) {
      if constexpr (!encoding::Number<typename T::value_type>) {
        for (auto& element : value) Extract(element);
      }
    }
  }

  std::vector<Dim> values() && { return std::move(values_); }

 private:
  void Share(Dim& dim);

  bool share_;
  std::vector<Dim> values_;
  std::vector<Dim> shared_;  // Parameters that another equal size may use too.
};

}  // namespace subjit::kernel

#endif  // SUBJIT_COMPILER_KERNEL_PARAMETERS_H_
