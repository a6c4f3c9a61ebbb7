// A header-only C++20 layer over subjit.h, which states the contracts that hold here too.
//
//   subjit::Session session(subjit::Graph::Load("model.onnx"), {{"threads", "4"}});
//   std::vector<subjit::Tensor> outputs = session.Run({subjit::View(x.data(), shape)});
//
// Failures are thrown as subjit::Error, from the caller's own code: no exception crosses the
// library. Code that is built without exceptions uses subjit.h.

#ifndef SUBJIT_SUBJIT_HPP_
#define SUBJIT_SUBJIT_HPP_

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>
#include <version>

#ifdef __cpp_lib_jthread
#include <stop_token>
#endif

#include "subjit/subjit.h"

namespace subjit {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(subjit_code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  subjit_code code() const { return code_; }

 private:
  subjit_code code_;
};

// A borrowed sequence, which an argument may also give as a braced list.
template <typename T>
class List : public std::span<const T> {
 public:
  using std::span<const T>::span;
  List(std::span<const T> items) : std::span<const T>(items) {}
  List(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
};

namespace detail {

template <auto Destroy>
struct Deleter {
  void operator()(auto* handle) const { Destroy(handle); }
};

template <typename T, auto Destroy>
using Handle = std::unique_ptr<T, Deleter<Destroy>>;

[[noreturn]] inline void Throw(subjit_status* status) {
  const Handle<subjit_status, subjit_status_destroy> owner(status);
  throw Error(subjit_status_code(status), subjit_status_message(status));
}

inline void Check(subjit_status* status) {
  if (status != nullptr) Throw(status);
}

// Calls a function whose last parameter receives a pointer.
template <typename T>
T* Make(auto function, auto... arguments) {
  T* result = nullptr;
  Check(function(arguments..., &result));
  return result;
}

// Calls a function whose last parameter is a struct to fill in.
template <typename T>
T Get(auto function, auto... arguments) {
  T result{};
  result.struct_size = sizeof result;
  Check(function(arguments..., &result));
  return result;
}

// Runs a callback's body, and turns what it throws into a status.
subjit_status* Catch(auto body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    return subjit_status_create(error.code(), error.what());
  } catch (const std::exception& error) {
    return subjit_status_create(SUBJIT_UNKNOWN, error.what());
  } catch (...) {
    return subjit_status_create(SUBJIT_UNKNOWN, "a callback threw an exception");
  }
}

// Calls a function whose last parameters are a visitor and its user pointer.
template <typename Item, typename Visitor>
void Visit(Visitor visitor, auto function, auto... arguments) {
  const auto visit = [](void* user, const Item* item) {
    return Catch([&] { (*static_cast<Visitor*>(user))(item); });
  };
  Check(function(arguments..., visit, &visitor));
}

std::map<std::string, double> Counters(auto function, auto... arguments) {
  std::map<std::string, double> counters;
  Visit<subjit_counter>([&](const subjit_counter* c) { counters[c->name] = c->value; }, function,
                        arguments...);
  return counters;
}

inline std::vector<const char*> Texts(const std::vector<std::string>& strings) {
  std::vector<const char*> texts;
  texts.reserve(strings.size());
  for (const std::string& string : strings) texts.push_back(string.c_str());
  return texts;
}

inline std::string Text(const char* text) { return text != nullptr ? text : ""; }

}  // namespace detail

// ---- Tensors

inline constexpr DLDataType kBool = {6, 8, 1};
inline constexpr DLDataType kFloat16 = {kDLFloat, 16, 1};
inline constexpr DLDataType kBFloat16 = {kDLBfloat, 16, 1};
inline constexpr DLDataType kObject = {kDLOpaqueHandle, 64, 1};  // See subjit_session_run.
inline constexpr DLDevice kHost = {kDLCPU, 0};

template <typename T>
  requires std::is_arithmetic_v<T>
constexpr DLDataType DTypeOf() {
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return kBool;
  const uint8_t integer = std::is_signed_v<T> ? kDLInt : kDLUInt;
  return {std::is_floating_point_v<T> ? uint8_t{kDLFloat} : integer, 8 * sizeof(T), 1};
}

constexpr bool SameDType(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

// The dtypes that are only stored, moved and converted, by their names in ml_dtypes.
inline constexpr std::pair<const char*, DLDataType> kSmallDTypes[] = {
    {"float8_e4m3fn", {10, 8, 1}},  {"float8_e4m3fnuz", {11, 8, 1}},
    {"float8_e5m2", {12, 8, 1}},    {"float8_e5m2fnuz", {13, 8, 1}},
    {"float8_e8m0fnu", {14, 8, 1}}, {"float4_e2m1fn", {128, 8, 1}},
    {"int4", {129, 8, 1}},          {"uint4", {130, 8, 1}},
    {"int2", {131, 8, 1}},          {"uint2", {132, 8, 1}}};

// "float32", "uint8", "bool". Requires one of subjit's dtypes.
inline std::string DTypeName(DLDataType dtype) {
  if (SameDType(dtype, kBool)) return "bool";
  if (SameDType(dtype, kBFloat16)) return "bfloat16";
  if (SameDType(dtype, kObject)) return "object";
  for (const auto& [name, small] : kSmallDTypes) {
    if (SameDType(dtype, small)) return name;
  }
  const char* kind = dtype.code == kDLFloat ? "float" : dtype.code == kDLInt ? "int" : "uint";
  return kind + std::to_string(dtype.bits);
}

// A dense tensor over the caller's elements and shape, which must both outlive it.
inline DLTensor View(const void* data, DLDataType dtype, List<int64_t> shape,
                     DLDevice device = kHost) {
  return {const_cast<void*>(data),
          device,
          static_cast<int>(shape.size()),
          dtype,
          const_cast<int64_t*>(shape.data()),
          nullptr,
          0};
}

template <typename T>
DLTensor View(const T* data, List<int64_t> shape, DLDevice device = kHost) {
  return View(data, DTypeOf<T>(), shape, device);
}

// Owns a DLManagedTensor, or nothing.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(DLManagedTensor* tensor) : tensor_(tensor) {}
  Tensor(Tensor&& other) noexcept : tensor_(other.release()) {}
  Tensor& operator=(Tensor other) noexcept {
    std::swap(tensor_, other.tensor_);
    return *this;
  }
  ~Tensor() {
    if (tensor_ != nullptr && tensor_->deleter != nullptr) tensor_->deleter(tensor_);
  }

  static Tensor Allocate(DLDataType dtype, List<int64_t> shape, DLDevice device = kHost) {
    const DLTensor like = View(nullptr, dtype, shape, device);
    return Tensor(detail::Make<DLManagedTensor>(subjit_tensor_allocate, &like));
  }
  static Tensor Load(const std::string& path) {
    return Tensor(detail::Make<DLManagedTensor>(subjit_tensor_load, path.c_str()));
  }

  DLManagedTensor* release() { return std::exchange(tensor_, nullptr); }

  // The rest requires a tensor.
  operator const DLTensor&() const { return tensor_->dl_tensor; }
  DLDataType dtype() const { return tensor_->dl_tensor.dtype; }
  DLDevice device() const { return tensor_->dl_tensor.device; }
  std::span<const int64_t> shape() const {
    return {tensor_->dl_tensor.shape, static_cast<size_t>(tensor_->dl_tensor.ndim)};
  }
  size_t size() const {
    size_t count = 1;
    for (const int64_t extent : shape()) count *= static_cast<size_t>(extent);
    return count;
  }
  void* data() const {
    return static_cast<std::byte*>(tensor_->dl_tensor.data) + tensor_->dl_tensor.byte_offset;
  }

  // The elements of a dense tensor. Throws unless it is on the host and holds T.
  template <typename T>
  std::span<T> elements() const {
    if (!SameDType(dtype(), DTypeOf<T>()) || device().device_type != kDLCPU) {
      throw Error(SUBJIT_INVALID_ARGUMENT, "the tensor has another dtype, or is not on the host");
    }
    return {static_cast<T*>(data()), size()};
  }

 private:
  DLManagedTensor* tensor_ = nullptr;
};

inline void Copy(const DLTensor& from, const DLTensor& to, void* stream = nullptr) {
  detail::Check(subjit_tensor_copy(&from, &to, stream));
}

inline void Save(const DLTensor& tensor, const std::string& path) {
  detail::Check(subjit_tensor_save(&tensor, path.c_str()));
}

// The arrays of a ".npz" file, by name.
inline std::map<std::string, Tensor> LoadArchive(const std::string& path) {
  std::map<std::string, Tensor> all;
  detail::Visit<subjit_named_tensor>(
      [&](const subjit_named_tensor* t) { all.emplace(t->name, Tensor(t->tensor)); },
      subjit_tensor_load_archive, path.c_str());
  return all;
}

// ---- Options, devices and counters

class Communicator;

// Which process this is, of how many.
struct Rank {
  int32_t index = 0;
  int32_t count = 1;
};

class Options {
 public:
  Options() : options_(detail::Make<subjit_options>(subjit_options_create)) {}
  Options(std::initializer_list<std::pair<std::string, std::string>> settings) : Options() {
    for (const auto& [name, value] : settings) Set(name, value);
  }

  void Set(const std::string& name, const std::string& value) {
    detail::Check(subjit_options_set(options_.get(), name.c_str(), value.c_str()));
  }

  void Set(const Communicator& communicator);

  Rank rank() const {
    Rank rank;
    detail::Check(subjit_options_get_rank(get(), &rank.index, &rank.count));
    return rank;
  }

  const subjit_options* get() const { return options_.get(); }

 private:
  detail::Handle<subjit_options, subjit_options_destroy> options_;
};

struct OptionInfo {
  std::string name, value_name, help;
};

inline std::vector<OptionInfo> ListOptions() {
  std::vector<OptionInfo> all;
  detail::Visit<subjit_option_info>(
      [&](const subjit_option_info* o) { all.push_back({o->name, o->value_name, o->help}); },
      subjit_list_options);
  return all;
}

struct DeviceInfo {
  std::string id;
  std::string error;  // Empty if the device is usable.
  std::string name, arch;
};

inline std::vector<DeviceInfo> ListDevices() {
  std::vector<DeviceInfo> all;
  detail::Visit<subjit_device_info>(
      [&](const subjit_device_info* d) {
        all.push_back({d->id, detail::Text(d->error), d->name, d->arch});
      },
      subjit_list_devices);
  return all;
}

inline std::map<std::string, double> Counters() { return detail::Counters(subjit_list_counters); }

inline void TrimMemory() { detail::Check(subjit_trim_memory()); }

// ---- Graphs

using ValueId = int32_t;
using NodeId = int32_t;

class Graph;
struct Node;

struct Dim {
  Dim(int64_t extent = SUBJIT_DYNAMIC) : size(extent) {}
  Dim(int extent) : size(extent) {}
  Dim(std::string name) : symbol(std::move(name)) {}
  Dim(const char* name) : symbol(name) {}
  bool operator==(const Dim&) const = default;

  int64_t size = SUBJIT_DYNAMIC;
  std::string symbol;
};

struct Value {
  std::string name = {};
  subjit_value_kind kind = SUBJIT_VALUE_COMPUTED;
  DLDataType dtype = {};  // All zero if it is unknown.
  std::optional<std::vector<Dim>> shape = {};
  const DLTensor* data = nullptr;
  std::optional<int32_t> part_axis = {};  // In a rank's share of a model.
};

// Reads a graph that something else owns.
class GraphView {
 public:
  explicit GraphView(const subjit_graph* graph) : graph_(graph) {}

  NodeId node_count() const { return static_cast<NodeId>(info().node_count); }
  ValueId value_count() const { return static_cast<ValueId>(info().value_count); }
  std::span<const ValueId> inputs() const { return {info().inputs, info().input_count}; }
  std::span<const ValueId> outputs() const { return {info().outputs, info().output_count}; }
  std::span<const ValueId> optional_inputs() const {
    return {info().optional_inputs, info().optional_input_count};
  }
  std::span<const char* const> files() const { return {info().files, info().file_count}; }
  Value value(ValueId id) const;
  Node node(NodeId id) const;

  // The same graph, with these of its optional inputs as its last inputs.
  Graph Override(const std::vector<std::string>& names) const;
  // The same for any of its weights.
  Graph WithWeightsAsInputs(const std::vector<std::string>& names) const;

  // `keep` returns true for a node that is to stay with the host.
  using Filter = std::function<bool(GraphView graph, NodeId node)>;
  Graph Partition(const Options& options = {}, Filter keep = {}) const;

  void Save(const std::string& path) const {
    detail::Check(subjit_graph_save(graph_, path.c_str()));
  }

  const subjit_graph* get() const { return graph_; }

 private:
  subjit_graph_info info() const {
    return detail::Get<subjit_graph_info>(subjit_graph_get_info, graph_);
  }

  const subjit_graph* graph_;
};

// In the order of subjit_attribute_type.
using Attribute = std::variant<int64_t, float, std::string, DLTensor, GraphView, std::vector<float>,
                               std::vector<int64_t>, std::vector<std::string>>;
using Attributes = std::map<std::string, Attribute>;

// The opset of a node that states none. It will never change.
inline constexpr int32_t kDefaultOpset = 21;

struct Node {
  std::string name = {};
  std::string domain = {};
  std::string op_type = {};
  int32_t opset = kDefaultOpset;
  std::vector<ValueId> inputs = {};
  std::vector<ValueId> outputs = {};
  Attributes attributes = {};

  // What partitioning made of it. A Launch node has a key and a body, and any other a reason.
  std::string compilation_key = {};
  std::optional<GraphView> body = {};
  std::string reason = {};
};

class Graph : public GraphView {
 public:
  Graph() : Graph(detail::Make<subjit_graph>(subjit_graph_create)) {}
  explicit Graph(subjit_graph* graph) : GraphView(graph), owner_(graph) {}

  static Graph Load(const std::string& path) {
    return Graph(detail::Make<subjit_graph>(subjit_graph_load, path.c_str()));
  }
  static Graph Load(const std::string& path, const Options& options) {
    return Graph(
        detail::Make<subjit_graph>(subjit_graph_load_with_options, path.c_str(), options.get()));
  }
  static Graph Parse(std::string_view bytes) {
    return Graph(detail::Make<subjit_graph>(subjit_graph_parse, bytes.data(), bytes.size()));
  }

  ValueId AddValue(const Value& value);
  NodeId AddNode(const Node& node);
  void AddOutput(ValueId value) { detail::Check(subjit_graph_add_output(owner_.get(), value)); }

  ValueId AddInput(std::string name, DLDataType dtype, std::vector<Dim> shape) {
    return AddValue({std::move(name), SUBJIT_VALUE_INPUT, dtype, std::move(shape)});
  }
  ValueId AddConstant(std::string name, const DLTensor& data) {
    return AddValue({.name = std::move(name), .kind = SUBJIT_VALUE_CONSTANT, .data = &data});
  }

  // Adds one of ONNX's ops with one output, and returns that output.
  ValueId Apply(std::string op_type, std::vector<ValueId> operands, Attributes attributes = {}) {
    const ValueId result = AddValue({op_type + "_" + std::to_string(value_count())});
    AddNode({.op_type = std::move(op_type),
             .inputs = std::move(operands),
             .outputs = {result},
             .attributes = std::move(attributes)});
    return result;
  }

 private:
  void SetAttribute(NodeId node, const std::string& name, const Attribute& attribute);

  detail::Handle<subjit_graph, subjit_graph_destroy> owner_;
};

// ---- Running

// A subjit_context with its defaults. It borrows what it is given, which must outlive its use.
struct Context : subjit_context {
  Context() : subjit_context{} { struct_size = sizeof(subjit_context); }

  // pool(int64_t count, subjit_task task, void* state), which must not throw.
  template <typename Pool>
  void SetThreadPool(int32_t threads, Pool& pool) {
    thread_count = threads;
    thread_pool = Erase(pool);
    parallel_for = [](void* self, int64_t count, subjit_task task, void* state) noexcept {
      (*static_cast<Pool*>(self))(count, task, state);
    };
  }

  // void* source(size_t output, const DLTensor& type)
  template <typename Source>
  void SetAllocator(Source& source) {
    allocator = Erase(source);
    allocate = [](void* self, size_t output, DLTensor* tensor) {
      return detail::Catch([&] { tensor->data = (*static_cast<Source*>(self))(output, *tensor); });
    };
  }

  // A contiguous range of int32_t: the arguments that a run may overwrite.
  template <std::ranges::borrowed_range Positions>
  void Donate(Positions&& positions) {
    donated = std::data(positions);
    donated_count = std::size(positions);
  }

  // A contiguous range of const DLTensor*: per output, where to write it, or null.
  template <std::ranges::borrowed_range Tensors>
  void SetDestinations(Tensors&& tensors) {
    destinations = std::data(tensors);
    destination_count = std::size(tensors);
  }

  void SetScratch(void* block, size_t bytes) {
    scratch = block;
    scratch_bytes = bytes;
  }

  // void* source(DLDevice device, size_t bytes)
  template <typename Source>
  void SetScratchAllocator(Source& source) {
    scratch_allocator = Erase(source);
    allocate_scratch = [](void* self, DLDevice place, size_t bytes, void** memory) {
      return detail::Catch([&] { *memory = (*static_cast<Source*>(self))(place, bytes); });
    };
  }

  // sink(subjit_log_level level, const char* message), which must not throw.
  template <typename Sink>
  void SetLog(Sink& sink) {
    logger = Erase(sink);
    log = [](void* self, subjit_log_level level, const char* message) noexcept {
      (*static_cast<Sink*>(self))(level, message);
    };
  }

  // check(), which throws to stop the run.
  template <typename Check>
  void SetInterrupt(Check& check) {
    interrupter = Erase(check);
    interrupt = [](void* self) { return detail::Catch([&] { (*static_cast<Check*>(self))(); }); };
  }

#ifdef __cpp_lib_jthread
  // In place of SetInterrupt: a request to stop fails the run with SUBJIT_CANCELLED.
  void SetStopToken(const std::stop_token& token) {
    interrupter = Erase(token);
    interrupt = [](void* self) -> subjit_status* {
      if (!static_cast<const std::stop_token*>(self)->stop_requested()) return nullptr;
      return subjit_status_create(SUBJIT_CANCELLED, "the run was cancelled");
    };
  }
  void SetStopToken(const std::stop_token&&) = delete;
#endif

 private:
  static void* Erase(const auto& callable) {
    return const_cast<void*>(static_cast<const void*>(std::addressof(callable)));
  }
};

// Waits for a stream, and throws the fault of a call that was queued on it.
inline void Wait(DLDevice device, void* stream = nullptr) {
  detail::Check(subjit_wait(device, stream));
}

namespace detail {

// Calls a function that fills in an array of tensors, which it does in place.
std::vector<Tensor> Produce(auto function, auto* handle, List<DLTensor> inputs, size_t count,
                            const Context& context) {
  static_assert(std::is_standard_layout_v<Tensor> && sizeof(Tensor) == sizeof(DLManagedTensor*));
  std::vector<Tensor> outputs(count);
  Check(function(handle, inputs.data(), inputs.size(),
                 reinterpret_cast<DLManagedTensor**>(outputs.data()), count, &context));
  return outputs;
}

}  // namespace detail

// Adds up the kernels of the runs whose Context::profile is its get().
class KernelProfile {
 public:
  explicit KernelProfile(bool ops_by_name = false)
      : profile_(detail::Make<subjit_profile>(subjit_profile_create, ops_by_name ? 1 : 0)) {}

  // Calls visit(const subjit_profile_row*), for the slowest first.
  void ForEachRow(bool by_op_type, int32_t runs, auto visit) const {
    detail::Visit<subjit_profile_row>(visit, subjit_profile_list, get(), by_op_type ? 1 : 0, runs);
  }

  std::string Format(int32_t runs = 1, int32_t columns = 80) const {
    std::string text;
    detail::Visit<char>([&](const char* piece) { text += piece; }, subjit_profile_format, get(),
                        runs, columns);
    return text;
  }

  subjit_profile* get() const { return profile_.get(); }

 private:
  detail::Handle<subjit_profile, subjit_profile_destroy> profile_;
};

class Launch {
 public:
  explicit Launch(const std::string& compilation_key, const Options& options = {})
      : Launch(detail::Make<subjit_launch>(subjit_launch_create, compilation_key.c_str(),
                                           options.get())) {}
  Launch(GraphView graph, NodeId node, const Options& options = {})
      : Launch(detail::Make<subjit_launch>(subjit_launch_create_for_node, graph.get(), node,
                                           options.get())) {}

  // Per argument of a call, its position among the node's inputs.
  std::span<const int32_t> argument_inputs() const {
    return {info_.argument_inputs, info_.argument_count};
  }
  size_t output_count() const { return info_.output_count; }

  void Bind(size_t input, Tensor tensor) {
    detail::Check(subjit_launch_bind(launch_.get(), input, tensor.release()));
  }
  // The elements must outlive the binding.
  void BindBorrowed(size_t input, const DLTensor& tensor) {
    DLManagedTensor borrowed = {tensor, nullptr, nullptr};
    detail::Check(subjit_launch_bind(launch_.get(), input, &borrowed));
  }

  std::vector<Tensor> Run(List<DLTensor> arguments, const Context& context = {}) const {
    return detail::Produce(subjit_launch_run, get(), arguments, output_count(), context);
  }
  // Leaves the outputs in the memory that the context's allocator gave.
  void RunWithAllocator(List<DLTensor> arguments, const Context& context) const {
    detail::Check(subjit_launch_run(get(), arguments.data(), arguments.size(), nullptr,
                                    output_count(), &context));
  }
  void RunInto(List<DLTensor> arguments, List<DLTensor> outputs,
               const Context& context = {}) const {
    detail::Check(subjit_launch_run_into(get(), arguments.data(), arguments.size(), outputs.data(),
                                         outputs.size(), &context));
  }

  subjit_tuning Tune(List<DLTensor> arguments, double seconds, const Context& context = {}) const {
    subjit_tuning tuning = {};
    tuning.struct_size = sizeof tuning;
    detail::Check(
        subjit_launch_tune(get(), arguments.data(), arguments.size(), seconds, &context, &tuning));
    return tuning;
  }

  bool Poll(List<DLTensor> arguments, const Context& context = {}) const {
    int ready = 0;
    detail::Check(subjit_launch_poll(get(), arguments.data(), arguments.size(), &context, &ready));
    return ready != 0;
  }
  // Gives nothing while the program is being compiled in the background.
  std::optional<std::vector<Tensor>> TryRun(List<DLTensor> arguments,
                                            const Context& context = {}) const {
    if (!Poll(arguments, context)) return std::nullopt;
    return Run(arguments, context);
  }

  // The outputs' dtypes and shapes, as tensors with no data.
  std::vector<Tensor> Infer(List<DLTensor> arguments, const Context& context = {}) const {
    return detail::Produce(subjit_launch_infer, get(), arguments, output_count(), context);
  }

  size_t ScratchBytes(List<DLTensor> arguments, const Context& context = {}) const {
    size_t bytes = 0;
    detail::Check(
        subjit_launch_scratch_bytes(get(), arguments.data(), arguments.size(), &context, &bytes));
    return bytes;
  }

  std::string Explain(List<DLTensor> arguments, uint32_t details = 0,
                      const std::string& dump_after = {}) const {
    std::string text;
    detail::Visit<char>([&](const char* piece) { text += piece; }, subjit_launch_explain, get(),
                        arguments.data(), arguments.size(), details, dump_after.c_str());
    return text;
  }

  // The two launches that take its gradients. Backward is called on the forward one.
  Launch Forward(List<int32_t> wrt, List<DLTensor> arguments) const {
    return Launch(detail::Make<subjit_launch>(subjit_launch_create_forward, get(), wrt.data(),
                                              wrt.size(), arguments.data(), arguments.size()));
  }
  Launch Backward(List<int32_t> outputs) const {
    return Launch(detail::Make<subjit_launch>(subjit_launch_create_backward, get(), outputs.data(),
                                              outputs.size()));
  }

  const subjit_launch* get() const { return launch_.get(); }

 private:
  explicit Launch(subjit_launch* launch)
      : launch_(launch), info_(detail::Get<subjit_launch_info>(subjit_launch_get_info, launch)) {}

  detail::Handle<subjit_launch, subjit_launch_destroy> launch_;
  subjit_launch_info info_;
};

class Session {
 public:
  explicit Session(GraphView model, const Options& options = {})
      : Session(detail::Make<subjit_session>(subjit_session_create, model.get(), options.get())) {}

  GraphView graph() const { return graph_; }
  DLDevice device() const {
    DLDevice device = {};
    detail::Check(subjit_session_get_device(get(), &device));
    return device;
  }

  std::vector<Tensor> Run(List<DLTensor> inputs, const Context& context = {}) const {
    return detail::Produce(subjit_session_run, get(), inputs, output_count_, context);
  }

  void RunInto(List<DLTensor> inputs, List<DLTensor> outputs, const Context& context = {}) const {
    detail::Check(subjit_session_run_into(get(), inputs.data(), inputs.size(), outputs.data(),
                                          outputs.size(), &context));
  }

  void Warm(List<DLTensor> inputs, const Context& context = {}) const {
    detail::Check(subjit_session_warm(get(), inputs.data(), inputs.size(), &context));
  }

  subjit_tuning Tune(List<DLTensor> inputs, double seconds, const Context& context = {}) const {
    subjit_tuning tuning = {};
    tuning.struct_size = sizeof tuning;
    detail::Check(
        subjit_session_tune(get(), inputs.data(), inputs.size(), seconds, &context, &tuning));
    return tuning;
  }

  std::string Explain(List<DLTensor> inputs, uint32_t details = 0,
                      const std::string& dump_after = {}) const {
    std::string text;
    detail::Visit<char>([&](const char* piece) { text += piece; }, subjit_session_explain_pass,
                        get(), inputs.data(), inputs.size(), details, dump_after.c_str());
    return text;
  }

  // Calls visit(const subjit_kernel_time*) for each kernel of one run.
  void Profile(List<DLTensor> inputs, auto visit, const Context& context = {}) const {
    detail::Visit<subjit_kernel_time>(visit, subjit_session_profile, get(), inputs.data(),
                                      inputs.size(), &context);
  }

  std::map<std::string, double> Stats() const {
    return detail::Counters(subjit_session_list_stats, get());
  }

  // The two sessions that take its gradients. Backward is called on the forward one.
  Session Forward(const std::vector<std::string>& wrt, List<DLTensor> inputs) const {
    return Session(detail::Make<subjit_session>(subjit_session_create_forward, get(),
                                                detail::Texts(wrt).data(), wrt.size(),
                                                inputs.data(), inputs.size()));
  }
  Session Backward(List<int32_t> outputs) const {
    return Session(detail::Make<subjit_session>(subjit_session_create_backward, get(),
                                                outputs.data(), outputs.size()));
  }

  const subjit_session* get() const { return session_.get(); }

 private:
  explicit Session(subjit_session* session)
      : session_(session),
        graph_(detail::Make<const subjit_graph>(subjit_session_get_graph, get())),
        output_count_(graph_.outputs().size()) {}

  detail::Handle<subjit_session, subjit_session_destroy> session_;
  GraphView graph_;
  size_t output_count_;
};

// Tensors that stay on a session's device from one run to the next. They go by their pair's number.
class State {
 public:
  State(const Session& session, List<subjit_state_pair> pairs)
      : state_(detail::Make<subjit_state>(subjit_state_create, session.get(), pairs.data(),
                                          pairs.size())),
        output_count_(session.graph().outputs().size() - pairs.size()) {}

  void Set(size_t pair, const DLTensor& tensor, const Context& context = {}) {
    detail::Check(subjit_state_set(get(), pair, &tensor, &context));
  }
  Tensor Get(size_t pair, const Context& context = {}) {
    return Tensor(detail::Make<DLManagedTensor>(subjit_state_get, get(), pair, &context));
  }

  // Takes the inputs and gives the outputs that are in no pair.
  std::vector<Tensor> Run(List<DLTensor> inputs, const Context& context = {}) {
    return detail::Produce(subjit_state_run, get(), inputs, output_count_, context);
  }

  subjit_state* get() { return state_.get(); }

 private:
  detail::Handle<subjit_state, subjit_state_destroy> state_;
  size_t output_count_;
};

// ---- The cache folder

namespace cache {

struct Entry {
  std::string path, kind, description;
  int64_t bytes, last_used;
  bool damaged;
};

inline std::vector<Entry> List(const Options& options = {}) {
  std::vector<Entry> all;
  detail::Visit<subjit_cache_entry>(
      [&](const subjit_cache_entry* e) {
        all.push_back({e->path, e->kind, e->description, e->bytes, e->last_used, e->damaged != 0});
      },
      subjit_cache_list, options.get());
  return all;
}

// Returns the bytes freed.
inline int64_t Prune(const Options& options = {}) {
  int64_t freed = 0;
  detail::Check(subjit_cache_prune(options.get(), &freed));
  return freed;
}

inline void Pack(const std::string& path, const Options& options = {},
                 const Context& context = {}) {
  detail::Check(subjit_cache_pack(options.get(), path.c_str(), &context));
}

inline void WarmFrom(const std::string& path, const Options& options = {},
                     const Context& context = {}) {
  detail::Check(subjit_cache_warm_from(options.get(), path.c_str(), &context));
}

inline void CheckWarmed(const Options& options = {}) {
  detail::Check(subjit_cache_check_warmed(options.get()));
}

}  // namespace cache

}  // namespace v1
}  // namespace subjit

#include "subjit/detail/custom_op.hpp"  // IWYU pragma: export
#include "subjit/detail/graph.hpp"      // IWYU pragma: export
#include "subjit/detail/ranks.hpp"      // IWYU pragma: export

#endif  // SUBJIT_SUBJIT_HPP_
