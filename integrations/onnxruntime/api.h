// Calls the functions of the ONNX Runtime that loaded the plugin. Its failures become exceptions.

#ifndef SUBJIT_INTEGRATIONS_ONNXRUNTIME_API_H_
#define SUBJIT_INTEGRATIONS_ONNXRUNTIME_API_H_

#include <cstddef>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "integrations/onnxruntime/abi.h"

namespace subjit::ort {

struct Api {
#define SUBJIT_DECLARE_FUNCTION(position, name, type) std::add_pointer_t<type> name = nullptr;
  SUBJIT_ORT_FUNCTIONS(SUBJIT_DECLARE_FUNCTION)
  SUBJIT_ORT_EP_FUNCTIONS(SUBJIT_DECLARE_FUNCTION)
#undef SUBJIT_DECLARE_FUNCTION
};

inline constinit Api api;

// Fills `api`, which nothing may use before. Fails if ONNX Runtime is too old.
Result LoadApi(const ApiBase& base);

struct Releaser {
  void operator()(OrtKeyValuePairs* pairs) const { api.ReleaseKeyValuePairs(pairs); }
  void operator()(OrtMemoryInfo* info) const { api.ReleaseMemoryInfo(info); }
  void operator()(OrtStatus* status) const { api.ReleaseStatus(status); }
  void operator()(OrtTensorTypeAndShapeInfo* type) const {
    api.ReleaseTensorTypeAndShapeInfo(type);
  }
  void operator()(OrtValue* value) const { api.ReleaseValue(value); }
};

// An object that ONNX Runtime made, and that the plugin must release.
template <typename T>
using Owned = std::unique_ptr<T, Releaser>;

// Both release `result`. The first throws its message.
void ThrowIfFailed(Result result);
inline bool Succeeded(Result result) { return Owned<OrtStatus>(result) == nullptr; }

// What `function` writes through its last parameter: Query(api.Node_GetName, node) is the name.
template <typename... Parameters>
auto Query(Result (*function)(Parameters...), auto... arguments) {
  using Last = std::tuple_element_t<sizeof...(Parameters) - 1, std::tuple<Parameters...>>;
  std::remove_pointer_t<Last> answer = {};
  ThrowIfFailed(function(arguments..., &answer));
  return answer;
}

// A list that takes two calls: one for its length, and one that fills it.
template <typename Owner, typename Item>
std::vector<Item> QueryList(Result (*count)(const Owner*, size_t*),
                            Result (*fill)(const Owner*, Item*, size_t), const Owner* owner) {
  std::vector<Item> items(Query(count, owner));
  if (!items.empty()) ThrowIfFailed(fill(owner, items.data(), items.size()));
  return items;
}

inline std::vector<const OrtNode*> NodesOf(const OrtGraph* graph) {
  return QueryList(api.Graph_GetNumNodes, api.Graph_GetNodes, graph);
}

// Whether it is the body of an If, a Loop or a Scan.
inline bool IsNested(const OrtGraph* graph) {
  return Query(api.Graph_GetParentNode, graph) != nullptr;
}

// An optional input or output that the node leaves out is null.
inline std::vector<const OrtValueInfo*> InputsOf(const OrtNode* node) {
  return QueryList(api.Node_GetNumInputs, api.Node_GetInputs, node);
}
inline std::vector<const OrtValueInfo*> OutputsOf(const OrtNode* node) {
  return QueryList(api.Node_GetNumOutputs, api.Node_GetOutputs, node);
}

inline std::string NameOf(const OrtValueInfo* value) { return Query(api.GetValueInfoName, value); }

}  // namespace subjit::ort

#endif  // SUBJIT_INTEGRATIONS_ONNXRUNTIME_API_H_
