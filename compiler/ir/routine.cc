#include "compiler/ir/routine.h"

#include <functional>
#include <initializer_list>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "support/overloaded.h"

namespace subjit {

double FlopsOf(const Routine& routine) {
  const auto product = [](std::initializer_list<int64_t> factors) {
    return std::accumulate(factors.begin(), factors.end(), 2.0, std::multiplies<double>());
  };
  if (const auto* p = std::get_if<LibraryProduct>(&routine)) {
    return product({p->batch, p->m, p->n, p->k});
  }
  const auto* c = std::get_if<LibraryConvolution>(&routine);
  if (c == nullptr) return 0;
  const auto [filters, channels, height, width] = c->weight;
  return product({c->output[0], c->output[2], c->output[3], filters, channels, height, width});
}

std::string ToString(const Routine& routine) {
  return std::visit(Overloaded{
                        [](const CustomCall& call) {
                          return absl::StrCat("custom: ", call.plan.kernel, ", ",
                                              absl::StrJoin(call.plan.grid, "x"), " blocks of ",
                                              absl::StrJoin(call.plan.block, "x"), " threads");
                        },
                        [](const LibraryProduct& product) {
                          return absl::StrCat("cuBLASLt: ", product.batch, " of ", product.m, "x",
                                              product.k, " by ", product.k, "x", product.n);
                        },
                        [](const LibraryConvolution& convolution) {
                          return absl::StrCat("cuDNN: ", absl::StrJoin(convolution.input, "x"),
                                              " with ", absl::StrJoin(convolution.weight, "x"));
                        },
                    },
                    routine);
}

}  // namespace subjit
