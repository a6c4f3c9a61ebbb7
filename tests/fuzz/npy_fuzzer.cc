// The input is a .npy file. A tensor that is read from it must survive being written and read.

#include <cstddef>
#include <string>
#include <string_view>

#include "graph/npy.h"
#include "tests/fuzz/fuzzing.h"

namespace subjit {
namespace {

std::string Serialize(const Tensor& tensor) {
  return NpyHeader(tensor).append(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const absl::StatusOr<Tensor> tensor = ParseNpy({data, size});
  if (!Accepted(tensor.status())) return 0;
  const std::string written = Serialize(*tensor);
  Require(Serialize(Require(ParseNpy(written))) == written, "the same tensor when read again");
  return 0;
}

}  // namespace subjit
