#include "integrations/onnxruntime/api.h"

#include <cstddef>
#include <cstring>
#include <stdexcept>

namespace subjit::ort {
namespace {

template <typename Function>
void Load(const void* table, size_t position, Function*& function) {
  std::memcpy(&function, static_cast<const std::byte*>(table) + position * sizeof(function),
              sizeof(function));
}

}  // namespace

Result LoadApi(const ApiBase& base) {
  const void* table = base.GetApi(kApiVersion);
  if (table == nullptr) {
    decltype(api.CreateStatus) create_status = nullptr;
    Load(base.GetApi(1), 0, create_status);  // Every version's table starts with it.
    return create_status(ErrorCode::kFail, "subjit needs ONNX Runtime 1.23 or later");
  }
#define SUBJIT_LOAD_FUNCTION(position, name, type) Load(table, position, api.name);
  SUBJIT_ORT_FUNCTIONS(SUBJIT_LOAD_FUNCTION)
  table = api.GetEpApi();
  SUBJIT_ORT_EP_FUNCTIONS(SUBJIT_LOAD_FUNCTION)
#undef SUBJIT_LOAD_FUNCTION
  return nullptr;
}

void ThrowIfFailed(Result result) {
  if (const Owned<OrtStatus> failure{result}) throw std::runtime_error(api.GetErrorMessage(result));
}

}  // namespace subjit::ort
