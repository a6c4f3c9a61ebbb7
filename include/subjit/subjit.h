// subjit's C API. subjit.hpp is a C++ layer over it, and docs/embedding.md is the guide.
//
// A host describes its graph, has subjit replace the parts that it can compile with Launch nodes,
// and runs each of those by its compilation key:
//
//   subjit_graph_partition(graph, options, NULL, NULL, &partitioned);
//   subjit_graph_get_node(partitioned, 0, &node);
//   subjit_launch_create(node.compilation_key, options, &launch);
//   subjit_launch_run(launch, arguments, 2, outputs, 1, NULL);
//
// A session does all of that for a whole model.
//
// Errors. A function that can fail returns NULL on success, and otherwise a status that the caller
// destroys. It then leaves nothing else to release. The library never prints, aborts or throws.
//
// Ownership. A handle from an output parameter is the caller's, and keeps alive whatever it needs:
// handles may be destroyed in any order, and destroying NULL does nothing. Other arguments are read
// during the call alone, unless the function says otherwise. Strings end in a null byte.
//
// Tensors. A DLTensor is borrowed, and may have any strides and alignment. Its dtype is bool (code
// 6, 8 bits), an integer of 8 to 64 bits, float16, bfloat16, float32 or float64. These have 8 bits
// too: float8 e4m3fn, e4m3fnuz, e5m2, e5m2fnuz and e8m0fnu, with DLPack 1.1's codes 10 to 14; and
// float4_e2m1fn, int4, uint4, int2 and uint2, with the codes 128 to 132. DLPack's own forms of
// those five are packed, while here an element is the low bits of a byte. A DLManagedTensor from
// subjit is dense and row-major unless it views a destination, and is the caller's until it calls
// the deleter, on any thread. subjit takes over one that it is given even if the call fails, and
// may call its deleter on any thread. With no deleter, the struct is borrowed for the call and the
// elements for as long as subjit uses them.
//
// Threads. Calls that take a handle as const may run at once, from any threads. Any other call
// needs the handle to itself, unless it says otherwise.
//
// Compatibility. Structs grow at their end, and a zero field means the default. Set one up with
// `subjit_node node = {sizeof node};`, whether subjit is to read it or to fill it in. In a struct
// that subjit hands to a callback, struct_size tells which fields the library has. Enums may gain
// values.

#ifndef SUBJIT_SUBJIT_H_
#define SUBJIT_SUBJIT_H_

#include <stddef.h>
#include <stdint.h>

// Any DLPack from 0.6 on serves. A host that has its own must not be handed another version.
#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#else
#include "subjit/detail/dlpack.h"
#endif

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

// The library's version, such as "0.1.0".
const char* subjit_version(void);

// ---- Statuses

typedef struct subjit_status subjit_status;

// The numbers are those of gRPC and Abseil.
typedef enum subjit_code {
  SUBJIT_OK = 0,
  SUBJIT_CANCELLED = 1,  // For a host's interrupt callback to return.
  SUBJIT_UNKNOWN = 2,
  SUBJIT_INVALID_ARGUMENT = 3,
  SUBJIT_NOT_FOUND = 5,
  SUBJIT_PERMISSION_DENIED = 7,
  SUBJIT_RESOURCE_EXHAUSTED = 8,
  SUBJIT_FAILED_PRECONDITION = 9,
  SUBJIT_OUT_OF_RANGE = 11,
  SUBJIT_UNIMPLEMENTED = 12,
  SUBJIT_INTERNAL = 13,     // A bug in subjit.
  SUBJIT_UNAVAILABLE = 14,  // A device or its library is missing.
} subjit_code;

// For a callback to return. The call that ran the callback then fails with its code and message.
subjit_status* subjit_status_create(subjit_code code, const char* message);
void subjit_status_destroy(subjit_status* status);

// NULL has the code SUBJIT_OK and an empty message. A message lives as long as its status.
subjit_code subjit_status_code(const subjit_status* status);
const char* subjit_status_message(const subjit_status* status);

// ---- Options

// Wherever options are taken, NULL stands for fresh ones from subjit_options_create.
typedef struct subjit_options subjit_options;

// The defaults, changed by the SUBJIT_<NAME> environment variables.
subjit_status* subjit_options_create(subjit_options** options);
void subjit_options_destroy(subjit_options* options);

// For example ("device", "cuda:1"), ("threads", "4") or ("deny_ops", "Conv,Gemm").
subjit_status* subjit_options_set(subjit_options* options, const char* name, const char* value);

typedef struct subjit_option_info {
  size_t struct_size;
  const char* name;
  const char* value_name;  // "N", "DIR"; "BOOL" for a switch, which takes true or false.
  const char* help;
} subjit_option_info;

// Like every function with a visitor, this calls it once per item on the caller's thread, and stops
// at its first error. An item is valid during that call alone.
typedef subjit_status* (*subjit_option_visitor)(void* user, const subjit_option_info* option);
subjit_status* subjit_list_options(subjit_option_visitor visit, void* user);

// ---- Devices and counters

typedef struct subjit_device_info {
  size_t struct_size;
  const char* id;     // As the "device" option takes it.
  const char* error;  // NULL if it is usable. Otherwise why not, and the fields below are empty.
  const char* name;   // "NVIDIA H100"
  const char* arch;   // As the "arch" option takes it.
} subjit_device_info;

// Every usable device, and one item for each platform that has none. It loads the GPU drivers.
typedef subjit_status* (*subjit_device_visitor)(void* user, const subjit_device_info* device);
subjit_status* subjit_list_devices(subjit_device_visitor visit, void* user);

typedef struct subjit_counter {
  size_t struct_size;
  const char* name;
  double value;
} subjit_counter;

// What the process's cache has compiled, found and kept: "kernels_compiled", "compile_ms" and more.
typedef subjit_status* (*subjit_counter_visitor)(void* user, const subjit_counter* counter);
subjit_status* subjit_list_counters(subjit_counter_visitor visit, void* user);

// Returns idle pooled memory, on the host and on every GPU, to the system. Runs may be under way.
// A device's pool is also emptied when the last launch or session that ran on it is destroyed.
subjit_status* subjit_trim_memory(void);

// ---- Tensors

// An uninitialized tensor with the dtype, shape and device of `like`.
subjit_status* subjit_tensor_allocate(const DLTensor* like, DLManagedTensor** tensor);

// Copies between any devices and layouts, on the GPU stream if one is given, and waits. The tensors
// have one dtype and shape, and do not overlap. It is an error if elements of `to` share memory.
subjit_status* subjit_tensor_copy(const DLTensor* from, const DLTensor* to, void* stream);

// The extension chooses the format: NumPy's ".npy", or ONNX's TensorProto, ".pb". Saving replaces
// no file of another kind.
subjit_status* subjit_tensor_load(const char* path, DLManagedTensor** tensor);
subjit_status* subjit_tensor_save(const DLTensor* tensor, const char* path);

typedef struct subjit_named_tensor {
  size_t struct_size;
  const char* name;
  DLManagedTensor* tensor;  // The visitor takes it over, even if it fails.
} subjit_named_tensor;

// Reads the arrays of a ".npz" file, as numpy.savez and numpy.savez_compressed write it.
typedef subjit_status* (*subjit_tensor_visitor)(void* user, const subjit_named_tensor* tensor);
subjit_status* subjit_tensor_load_archive(const char* path, subjit_tensor_visitor visit,
                                          void* user);

// ---- Graphs

// Values, and nodes with ONNX's semantics. Values and nodes are each numbered from 0 in the order
// that they were added. A node's op may be one that subjit does not know. The wiring is checked
// when the graph is partitioned or saved, so nodes may be added in any order.
//
// Whatever a subjit_graph_get function points to is valid until the graph is changed or destroyed.
typedef struct subjit_graph subjit_graph;

enum {
  SUBJIT_NO_VALUE = -1,  // An optional input or output that is left out.
  SUBJIT_DYNAMIC = -1,   // A dimension that may change between calls.
};

typedef enum subjit_value_kind {
  SUBJIT_VALUE_COMPUTED = 0,        // A node's output.
  SUBJIT_VALUE_INPUT = 1,           // An input of the graph.
  SUBJIT_VALUE_CONSTANT_INPUT = 2,  // An input that the host binds once, such as its own weights.
  SUBJIT_VALUE_CONSTANT = 3,        // The graph holds its elements.
} subjit_value_kind;

typedef struct subjit_value {
  size_t struct_size;
  const char* name;
  subjit_value_kind kind;
  DLDataType dtype;  // All zero if it is unknown.

  int32_t has_shape;  // With a rank of 0, tells a scalar from a value of unknown rank.
  int32_t rank;
  const int64_t* shape;        // Sizes, or SUBJIT_DYNAMIC.
  const char* const* symbols;  // NULL, or per dimension a name or NULL.

  // A constant's elements, which also give its dtype and shape. Adding the value copies them.
  // Those of a loaded model may be misaligned.
  const DLTensor* data;

  // Filled in for a rank's share of a model: whether it is the rank's part, and along which axis.
  int32_t is_part;
  int32_t part_axis;
} subjit_value;

typedef struct subjit_node {
  size_t struct_size;
  const char* name;
  const char* domain;  // NULL or empty for ONNX's own.
  const char* op_type;
  int32_t opset;  // The version of the domain. ONNX's ops need one.
  const int32_t* inputs;
  size_t input_count;
  const int32_t* outputs;
  size_t output_count;

  // The rest is filled in by subjit_graph_get_node, and is not read by subjit_graph_add_node.
  size_t attribute_count;
  const char* compilation_key;  // NULL unless it is a Launch node.
  const subjit_graph* body;     // The nodes that a Launch node replaced, under their own names.
  const char* reason;           // Why partitioning left the node to the host, or NULL.
} subjit_node;

// Beside each type, what `values` points to. Only the last three may have a count other than 1.
typedef enum subjit_attribute_type {
  SUBJIT_ATTRIBUTE_INT = 1,      // int64_t
  SUBJIT_ATTRIBUTE_FLOAT = 2,    // float
  SUBJIT_ATTRIBUTE_STRING = 3,   // const char*
  SUBJIT_ATTRIBUTE_TENSOR = 4,   // DLTensor
  SUBJIT_ATTRIBUTE_GRAPH = 5,    // subjit_graph
  SUBJIT_ATTRIBUTE_FLOATS = 6,   // float
  SUBJIT_ATTRIBUTE_INTS = 7,     // int64_t
  SUBJIT_ATTRIBUTE_STRINGS = 8,  // const char*
} subjit_attribute_type;

typedef struct subjit_attribute {
  size_t struct_size;
  const char* name;
  subjit_attribute_type type;
  const void* values;
  size_t count;
} subjit_attribute;

typedef struct subjit_graph_info {
  size_t struct_size;
  size_t value_count;
  size_t node_count;
  const int32_t* inputs;
  size_t input_count;
  const int32_t* outputs;
  size_t output_count;

  // The constants that a loaded model also lists as inputs, which subjit_graph_override takes. A
  // partitioned graph has none.
  const int32_t* optional_inputs;
  size_t optional_input_count;

  const char* const* files;  // The model and the external data that the graph was read from.
  size_t file_count;
} subjit_graph_info;

subjit_status* subjit_graph_create(subjit_graph** graph);
void subjit_graph_destroy(subjit_graph* graph);

// Reads an ONNX model and its external data. What happens to the files afterwards has no effect,
// unless the option "map_weights" is set. With the option "shard", it reads only this rank's share.
// The first form takes the default options.
subjit_status* subjit_graph_load(const char* path, subjit_graph** graph);
subjit_status* subjit_graph_load_with_options(const char* path, const subjit_options* options,
                                              subjit_graph** graph);

// Reads an ONNX model that has no external data from memory.
subjit_status* subjit_graph_parse(const void* bytes, size_t size, subjit_graph** graph);

// Writes an ONNX model. A partitioned one carries the bodies of its Launch nodes, so another
// process can load it and launch by key. It replaces neither a file that the graph was read from,
// nor one that is not a model.
subjit_status* subjit_graph_save(const subjit_graph* graph, const char* path);

// Makes a graph in which the named optional inputs are inputs: they follow the others, in this
// order. The two graphs share their weights, and their sessions what is packed from them.
subjit_status* subjit_graph_override(const subjit_graph* graph, const char* const* names,
                                     size_t name_count, subjit_graph** overridden);

// The same for any weights, so that each run can be given new ones.
subjit_status* subjit_graph_weights_as_inputs(const subjit_graph* graph, const char* const* names,
                                              size_t name_count, subjit_graph** changed);

// `index` receives the number of the new value or node, and may be NULL.
subjit_status* subjit_graph_add_value(subjit_graph* graph, const subjit_value* value,
                                      int32_t* index);
subjit_status* subjit_graph_add_node(subjit_graph* graph, const subjit_node* node, int32_t* index);
subjit_status* subjit_graph_set_attribute(subjit_graph* graph, int32_t node,
                                          const subjit_attribute* attribute);
subjit_status* subjit_graph_add_output(subjit_graph* graph, int32_t value);

subjit_status* subjit_graph_get_info(const subjit_graph* graph, subjit_graph_info* info);
subjit_status* subjit_graph_get_value(const subjit_graph* graph, int32_t index,
                                      subjit_value* value);
subjit_status* subjit_graph_get_node(const subjit_graph* graph, int32_t index, subjit_node* node);
subjit_status* subjit_graph_get_attribute(const subjit_graph* graph, int32_t node, size_t index,
                                          subjit_attribute* attribute);

// ---- Partitioning

// Sets `*keep` to nonzero to keep a node with the host. `graph` is valid during the call alone.
typedef subjit_status* (*subjit_node_filter)(void* user, const subjit_graph* graph, int32_t node,
                                             int* keep);

// Makes a graph in which each cluster of compilable nodes is one Launch node, and whose nodes are
// in an order that they can run in. Values and nodes keep their names, but not their numbers.
// The options "deny_ops", "allow_ops" and "min_cluster_size" apply, and `filter` may be NULL.
subjit_status* subjit_graph_partition(const subjit_graph* graph, const subjit_options* options,
                                      subjit_node_filter filter, void* user,
                                      subjit_graph** partitioned);

// ---- What a host brings to a call

typedef enum subjit_output_place {
  SUBJIT_OUTPUTS_LIKE_ARGUMENTS = 0,  // On the GPU if any argument is, and otherwise on the host.
  SUBJIT_OUTPUTS_ON_HOST = 1,
  SUBJIT_OUTPUTS_ON_DEVICE = 2,
} subjit_output_place;

typedef enum subjit_log_level {
  SUBJIT_LOG_INFO = 0,     // Slow work is starting, and why: a cache miss, or generating code.
  SUBJIT_LOG_WARNING = 1,  // Results are right, but something needs mending.
} subjit_log_level;

// Who waits for a call's work on a GPU. A call on a CPU always returns when it is complete.
//
// A queued call returns once its work is on the stream. The host keeps its own memory valid until
// that work is done, and may release subjit's handles and tensors at any time. The call still waits
// if an output is strided or on the host, a host argument is over 32 bytes, an argument on the GPU
// determines shapes, or a session has to run a host node or copy a result. On a stream that is
// being captured, those are errors.
typedef enum subjit_completion {
  SUBJIT_COMPLETE_BEFORE_RETURN = 0,
  // The host calls subjit_wait before it reads the outputs. A fault, such as an index out of range,
  // is the error of that wait, or of any earlier call that waits for the stream.
  SUBJIT_QUEUE_SUBJIT_WAITS = 1,
  // The host waits for the stream by itself, or captures it in a graph. A fault prints its node and
  // fails the stream, as an assert in a kernel does. On AMD, a call that can fault waits instead.
  SUBJIT_QUEUE_HOST_WAITS = 2,
} subjit_completion;

typedef void (*subjit_task)(void* state, int64_t index);

typedef struct subjit_profile subjit_profile;

// Wherever a context is taken, NULL gives every default.
typedef struct subjit_context {
  size_t struct_size;

  DLDevice device;  // Another GPU of the platform that the options name. All zero for theirs.
  void* stream;     // A CUDA or HIP stream, which the call's work is queued on.
  subjit_output_place output_place;

  // The host's threads, in place of subjit's. parallel_for calls task(state, i) once for each i in
  // [0, count), on any threads and in any order, and returns when all have returned. Without it, a
  // thread_count over 0 replaces the option "threads" for this call.
  int32_t thread_count;  // How many tasks can run at once, counting the caller's thread.
  void (*parallel_for)(void* thread_pool, int64_t count, subjit_task task, void* state);
  void* thread_pool;

  // The host's memory for outputs, in place of subjit's. allocate is called on the caller's
  // thread, once per output that has no destination and takes no donated argument. It sets
  // tensor->data for a dense tensor with that dtype, shape and device. For a launch, that may
  // overlap the arguments as a destination may. It stays the host's to free, whether or not the
  // call succeeds.
  subjit_status* (*allocate)(void* allocator, size_t output, DLTensor* tensor);
  void* allocator;

  // Called on the caller's thread.
  void (*log)(void* logger, subjit_log_level level, const char* message);
  void* logger;

  // Called on the caller's thread before a run and between its kernels, nodes and loop iterations,
  // so it should be quick. An error stops the run, which fails with that error. To let another
  // thread cancel the run, test an atomic flag here.
  subjit_status* (*interrupt)(void* interrupter);
  void* interrupter;

  // Positions of the arguments, or of a session's inputs, that the run may overwrite. An output
  // that can be computed in such memory takes it, and its data pointer shows that. The memory stays
  // the host's to free. A launch leaves alone what no output takes, and a session may not.
  const int32_t* donated;
  size_t donated_count;

  // NULL, or per output either NULL or the tensor to write it into. That has the output's dtype and
  // shape, and any strides, and may overlap the arguments. One that is exactly an argument is
  // updated in place where that can be done. The output that is returned is a view of it. It is an
  // error if any two elements of the outputs share memory, here or in what `allocate` gives.
  //
  // A run that fails may have written a part of the donated arguments and the destinations. A
  // scatter skips the updates whose indices are out of range, and makes the others.
  const DLTensor* const* destinations;
  size_t destination_count;

  subjit_completion completion;

  // The host's working memory, in place of subjit's: a block on the run's device, aligned to 16
  // bytes. The launches of a session use it in turn.
  void* scratch;
  size_t scratch_bytes;

  // For working memory that the block lacks; without it, a block that is too small is an error. It
  // is called on the caller's thread, at most once per launch, and sets `*memory`, aligned to 16
  // bytes. The host frees that after the call, or if it is queued, in the order of the stream.
  subjit_status* (*allocate_scratch)(void* scratch_allocator, DLDevice device, size_t bytes,
                                     void** memory);
  void* scratch_allocator;

  // For the host's profiler, on a CPU. It is called on the caller's thread before each kernel, with
  // the names of the nodes that it computes, and after the kernel with NULL.
  void (*trace)(void* tracer, const char* nodes);
  void* tracer;

  // Lets the host free arguments while subjit_launch_run is under way on a CPU. It is called on the
  // caller's thread, at most once per argument, when no later kernel reads that argument. Its shape
  // and strides, and memory that it shares with another argument or an output, must stay valid.
  void (*release)(void* releaser, size_t argument);
  void* releaser;

  // A run adds the times of its kernels to this. It then waits for each, even if it is queued.
  subjit_profile* profile;
} subjit_context;

// Waits for all work on a GPU's stream, or on its default one for NULL. It returns, once, the first
// fault of the calls that were queued there with SUBJIT_QUEUE_SUBJIT_WAITS. A CPU has no such work.
subjit_status* subjit_wait(DLDevice device, void* stream);

// ---- Launching

// Runs one subgraph, and compiles it when the dtypes, shapes or layouts of its arguments are new.
//
// Its inputs are those of the Launch node. The constant ones are bound once. The others, in order,
// are the arguments of each call. Unless it is queued, a call returns when its outputs are
// complete.
typedef struct subjit_launch subjit_launch;

typedef struct subjit_launch_info {
  size_t struct_size;
  const int32_t* argument_inputs;  // Per argument, its position among the inputs.
  size_t argument_count;
  size_t output_count;
} subjit_launch_info;

// A key is known for as long as a graph, launch or session in this process has it.
subjit_status* subjit_launch_create(const char* compilation_key, const subjit_options* options,
                                    subjit_launch** launch);

// The same for a Launch node. It also binds the inputs that are constants of the graph, and its
// errors use that node's names, which equal subgraphs need not share.
subjit_status* subjit_launch_create_for_node(const subjit_graph* graph, int32_t node,
                                             const subjit_options* options, subjit_launch** launch);
void subjit_launch_destroy(subjit_launch* launch);

// What `info` points to lives as long as the launch.
subjit_status* subjit_launch_get_info(const subjit_launch* launch, subjit_launch_info* info);

// Binds the constant at position `input` among the inputs, with no copy. Its elements must not
// change unless it is bound again at once. Runs may be under way: they finish with the old tensor.
subjit_status* subjit_launch_bind(subjit_launch* launch, size_t input, DLManagedTensor* tensor);

// Allocates the outputs that the context gives no place. With an allocator in the context,
// `outputs` may be NULL.
subjit_status* subjit_launch_run(const subjit_launch* launch, const DLTensor* arguments,
                                 size_t argument_count, DLManagedTensor** outputs,
                                 size_t output_count, const subjit_context* context);

// Runs with a destination for every output, in place of the context's.
subjit_status* subjit_launch_run_into(const subjit_launch* launch, const DLTensor* arguments,
                                      size_t argument_count, const DLTensor* outputs,
                                      size_t output_count, const subjit_context* context);

// Compiles but does not run. Each output has its dtype and shape, and no data. Only arguments whose
// values determine shapes need data.
subjit_status* subjit_launch_infer(const subjit_launch* launch, const DLTensor* arguments,
                                   size_t argument_count, DLManagedTensor** outputs,
                                   size_t output_count, const subjit_context* context);

// Compiles but does not run, likewise. Sets `*bytes` to the most scratch memory that such a call
// takes, given the context's destinations, donations and allocator.
subjit_status* subjit_launch_scratch_bytes(const subjit_launch* launch, const DLTensor* arguments,
                                           size_t argument_count, const subjit_context* context,
                                           size_t* bytes);

// Readies the program for such a call, and sets `*ready` to whether it is. With the "compile_mode"
// option at "background" it does not wait for the compiler, so the host can run its own ops and ask
// again later; destroying the launch does wait. In the other modes it is ready or it fails.
subjit_status* subjit_launch_poll(const subjit_launch* launch, const DLTensor* arguments,
                                  size_t argument_count, const subjit_context* context, int* ready);

typedef struct subjit_tuning {
  size_t struct_size;
  int64_t candidates;     // That were timed. 0 if all had been tuned before.
  int64_t winners;        // Choices that were changed.
  double seconds_before;  // Of one call of each launch that was searched.
  double seconds_after;
  int32_t is_complete;  // 0 if the limit left candidates untried.
} subjit_tuning;

// Times other schedules for the kernels of such a call, for about `seconds` at most, and leaves the
// fastest program that gives the same results in the cache. The arguments need real data, and are
// not written. Progress goes to the log. An interrupt keeps what was won, and is then the result.
subjit_status* subjit_launch_tune(const subjit_launch* launch, const DLTensor* arguments,
                                  size_t argument_count, double seconds,
                                  const subjit_context* context, subjit_tuning* tuning);

// ---- Sessions

// Partitions a whole model and runs it, host nodes included. Inputs and outputs go in the graph's
// order.
typedef struct subjit_session subjit_session;

// Fails if subjit cannot run some of the graph's ops, and lists them all. With the option
// "allow_unsupported", only its runs fail, and it can be explained.
subjit_status* subjit_session_create(const subjit_graph* graph, const subjit_options* options,
                                     subjit_session** session);
void subjit_session_destroy(subjit_session* session);

// The partitioned graph, which describes the inputs and outputs. It belongs to the session.
subjit_status* subjit_session_get_graph(const subjit_session* session, const subjit_graph** graph);

// The device that the options name.
subjit_status* subjit_session_get_device(const subjit_session* session, DLDevice* device);

// These two are like those of a launch.
//
// An ONNX model's input or output may be a sequence or an optional, and is then declared with the
// dtype {kDLOpaqueHandle, 64, 1}. A sequence is a dense vector of that dtype on the host, with a
// pointer to a DLTensor for each element. An optional is its value, or else a scalar of that dtype.
// An output's pointers are to DLManagedTensors, which its deleter deletes unless the caller has
// taken them and left null. Such an output has no destination and no allocator.
subjit_status* subjit_session_run(const subjit_session* session, const DLTensor* inputs,
                                  size_t input_count, DLManagedTensor** outputs,
                                  size_t output_count, const subjit_context* context);

subjit_status* subjit_session_run_into(const subjit_session* session, const DLTensor* inputs,
                                       size_t input_count, const DLTensor* outputs,
                                       size_t output_count, const subjit_context* context);

// Fills the cache for such inputs. If the "arch" option is set, the device need not be present.
subjit_status* subjit_session_warm(const subjit_session* session, const DLTensor* inputs,
                                   size_t input_count, const subjit_context* context);

// Runs the model, tunes each launch as subjit_launch_tune does within one limit, and warms.
subjit_status* subjit_session_tune(const subjit_session* session, const DLTensor* inputs,
                                   size_t input_count, double seconds,
                                   const subjit_context* context, subjit_tuning* tuning);

typedef enum subjit_explain_detail {
  SUBJIT_EXPLAIN_IR = 1,
  SUBJIT_EXPLAIN_CODE = 2,          // LLVM IR, or GPU source.
  SUBJIT_EXPLAIN_TIMES = 4,         // How long each of the compiler's passes takes.
  SUBJIT_EXPLAIN_ASM = 8,           // Machine code. It compiles each kernel.
  SUBJIT_EXPLAIN_SVG = 16,          // A picture of the launches and kernels, in place of the text.
  SUBJIT_EXPLAIN_OPS_BY_NAME = 32,  // As for subjit_profile_create.
} subjit_explain_detail;

// Tells people what would run for such inputs: a summary, kernels with the nodes that they compute,
// and why other nodes stay with the host. `details` is a sum of subjit_explain_detail. The text
// may come in several pieces, and its form may change between versions.
typedef subjit_status* (*subjit_text_visitor)(void* user, const char* text);
subjit_status* subjit_session_explain(const subjit_session* session, const DLTensor* inputs,
                                      size_t input_count, uint32_t details,
                                      subjit_text_visitor visit, void* user);

// The same, with the whole IR of each launch after the pass of this name, or after each for "all".
// An unknown name is an error that lists the passes. They may change between versions.
subjit_status* subjit_session_explain_pass(const subjit_session* session, const DLTensor* inputs,
                                           size_t input_count, uint32_t details, const char* pass,
                                           subjit_text_visitor visit, void* user);

// The same for one launch. `pass` may be "".
subjit_status* subjit_launch_explain(const subjit_launch* launch, const DLTensor* arguments,
                                     size_t argument_count, uint32_t details, const char* pass,
                                     subjit_text_visitor visit, void* user);

typedef struct subjit_kernel_time {
  size_t struct_size;
  const char* ops;    // The op types that it computes, for people.
  const char* nodes;  // Their nodes' names, likewise.
  double start;       // In seconds since the call began.
  double seconds;
  double flops;  // Each function counts as one, and a multiply-add as two.
  double bytes;  // Read and written, counting each element once.
} subjit_kernel_time;

// Runs once, waiting for each kernel, and then reports the kernels in the order that they ran.
typedef subjit_status* (*subjit_kernel_time_visitor)(void* user, const subjit_kernel_time* time);
subjit_status* subjit_session_profile(const subjit_session* session, const DLTensor* inputs,
                                      size_t input_count, const subjit_context* context,
                                      subjit_kernel_time_visitor visit, void* user);

// "launch_ops" and "host_ops" count nodes, and "kernels" the kernels that the last run launched.
subjit_status* subjit_session_list_stats(const subjit_session* session,
                                         subjit_counter_visitor visit, void* user);

// ---- Profiles

// A profile adds up the kernels of the runs whose context names it, which may be under way at once.
//
// `ops_by_name` is for a host that lowers each of its own ops to several nodes of one name, such as
// "addmm_3". That name, less any "_N" at its end, then stands for their op type.
subjit_status* subjit_profile_create(int ops_by_name, subjit_profile** profile);
void subjit_profile_destroy(subjit_profile* profile);

// Kernels with equal ops and work, or an op type. The numbers are sums over its calls in a run, and
// each call counts with its kernel's median time.
typedef struct subjit_profile_row {
  size_t struct_size;
  const char* ops;    // For people. The leading op comes first: a product, or else a reduction...
  const char* nodes;  // Those of the first such kernel. Empty for an op type.
  double calls;
  double seconds;        // An op type has all the time of the kernels that it leads.
  double fused_seconds;  // That of all kernels that have the op type, whichever op leads them.
  double flops;
  double bytes;
} subjit_profile_row;

// The slowest row comes first. The sums are divided by `runs`.
typedef subjit_status* (*subjit_profile_row_visitor)(void* user, const subjit_profile_row* row);
subjit_status* subjit_profile_list(const subjit_profile* profile, int by_op_type, int32_t runs,
                                   subjit_profile_row_visitor visit, void* user);

// Both kinds of row as tables for people, within `columns` of a terminal, which is 60 or more.
subjit_status* subjit_profile_format(const subjit_profile* profile, int32_t runs, int32_t columns,
                                     subjit_text_visitor visit, void* user);

// ---- State

// Tensors that stay on a session's device from one run to the next, such as a decoder's past keys.
// Each is an input that an output becomes: in place if it can, and otherwise by replacing it, with
// any shape. One that is its input followed by new rows grows in place, in memory that doubles when
// it is full. A session may have many states. A call on one fails while another call is under way.
// Wait for a state's queued runs before using it on another stream. A graph can capture only a run
// that updates it in place and keeps its shapes. That graph is valid until the state is destroyed
// or is set to another shape.
typedef struct subjit_state subjit_state;

// Positions among the graph's inputs and outputs. This struct never grows.
typedef struct subjit_state_pair {
  int32_t input;
  int32_t output;
} subjit_state_pair;

subjit_status* subjit_state_create(const subjit_session* session, const subjit_state_pair* pairs,
                                   size_t pair_count, subjit_state** state);
void subjit_state_destroy(subjit_state* state);

// Both copy, and wait. Every pair must be set before the first run. What is read is on the host,
// unless the context's output_place is SUBJIT_OUTPUTS_ON_DEVICE.
subjit_status* subjit_state_set(subjit_state* state, size_t pair, const DLTensor* tensor,
                                const subjit_context* context);
subjit_status* subjit_state_get(subjit_state* state, size_t pair, const subjit_context* context,
                                DLManagedTensor** tensor);

// subjit_session_run, as if the graph had only the inputs and outputs that are in no pair. After an
// error its tensors are as they were, but one that is overwritten in place may hold a part of its
// own output. Once a wait has reported a queued run's fault, those that grow in place are as they
// were before that run.
subjit_status* subjit_state_run(subjit_state* state, const DLTensor* inputs, size_t input_count,
                                DLManagedTensor** outputs, size_t output_count,
                                const subjit_context* context);

// ---- Gradients
//
// Two more launches, or sessions, take the gradients of one. docs/gradients.md is the guide.
//
//   forward:   (inputs...) -> (outputs..., residuals...)
//   backward:  (inputs..., residuals..., cotangents...) -> (gradients...)
//
// The backward one must get the inputs and the residuals of one forward run, unchanged. Each
// cotangent has the dtype and shape of its output, and each gradient those of its input or weight.

// `wrt` are positions among the launch's inputs, constant ones too. It chooses the residuals for
// such arguments, which need data only if they determine shapes, but serves any. It starts with the
// launch's bindings.
subjit_status* subjit_launch_create_forward(const subjit_launch* launch, const int32_t* wrt,
                                            size_t wrt_count, const DLTensor* arguments,
                                            size_t argument_count, subjit_launch** forward);

// It takes a cotangent for each of `outputs`, which are positions among the original's, and starts
// with the bindings of `forward`. It fails if an op on the way has no gradient.
subjit_status* subjit_launch_create_backward(const subjit_launch* forward, const int32_t* outputs,
                                             size_t output_count, subjit_launch** backward);

// The same for a session, whose `wrt` names inputs and weights.
subjit_status* subjit_session_create_forward(const subjit_session* session, const char* const* wrt,
                                             size_t wrt_count, const DLTensor* inputs,
                                             size_t input_count, subjit_session** forward);
subjit_status* subjit_session_create_backward(const subjit_session* forward, const int32_t* outputs,
                                              size_t output_count, subjit_session** backward);

// ---- Ranks
//
// With the option "shard", each process's session runs its share of a model. docs/sharding.md is
// the guide. Under mpiexec nothing here is needed.

typedef struct subjit_communicator subjit_communicator;

// Each buffer has the ranks' pieces in their order.
typedef enum subjit_collective_kind {
  SUBJIT_ALL_REDUCE = 0,      // Every rank receives the sum of what all send. Each has one piece.
  SUBJIT_ALL_GATHER = 1,      // Each rank sends one piece to all.
  SUBJIT_REDUCE_SCATTER = 2,  // Each rank receives one piece: the sum of those sent to it.
  SUBJIT_ALL_TO_ALL = 3,
} subjit_collective_kind;

typedef struct subjit_collective {
  size_t struct_size;
  subjit_collective_kind kind;
  DLTensor
      send;  // Dense vectors: of float32, float64, int32 or int64 for a sum, and else of uint8.
  DLTensor receive;
  const int64_t* send_counts;  // The elements that go to each rank, and that come from each.
  const int64_t* receive_counts;
  void* stream;  // On a GPU, the work that is on this stream fills `send`.
} subjit_collective;

// A host's own engine. One thread calls it at a time. After an error it is not called again.
typedef struct subjit_engine {
  size_t struct_size;
  int32_t rank;
  int32_t rank_count;
  DLDevice device;  // Where it takes buffers. All zero for the host.

  // Every rank starts the same collectives in the same order. The buffers stay valid until `wait`
  // returns, which on a GPU need only make later work on `stream` wait.
  subjit_status* (*start)(void* user, const subjit_collective* collective, void** request);
  subjit_status* (*wait)(void* user, void* request, void* stream);
  void (*destroy)(void* user);  // It may be NULL, and is not called if creating fails.
  void* user;
} subjit_engine;

subjit_status* subjit_communicator_create(const subjit_engine* engine,
                                          subjit_communicator** communicator);

// These take "rank_timeout" from the options, and those for NCCL or RCCL "device" too. All of the
// ranks must call them.
//
// `comm` points to an MPI_Comm, which is duplicated. NULL stands for MPI_COMM_WORLD, and has MPI
// initialized if it is not. After an error of MPI or a timeout, end the process or call MPI_Abort.
subjit_status* subjit_communicator_create_mpi(const void* comm, const subjit_options* options,
                                              subjit_communicator** communicator);
// Among the ranks of `host`, which takes host memory.
subjit_status* subjit_communicator_create_nccl(const subjit_communicator* host,
                                               const subjit_options* options,
                                               subjit_communicator** communicator);
// `comm` is an ncclComm_t, which must outlive its use. A timeout aborts it.
subjit_status* subjit_communicator_borrow_nccl(void* comm, const subjit_options* options,
                                               subjit_communicator** communicator);
void subjit_communicator_destroy(subjit_communicator* communicator);

subjit_status* subjit_options_set_communicator(subjit_options* options,
                                               const subjit_communicator* communicator);

// Which rank a session with these options is, and of how many. Under mpiexec, all must call it.
subjit_status* subjit_options_get_rank(const subjit_options* options, int32_t* rank,
                                       int32_t* rank_count);

// ---- Custom ops
//
// A host's own kernel, in the CUDA dialect, as an op that joins partitions and runs on NVIDIA and
// AMD GPUs. docs/custom-kernels.md is the guide.

// A node of the op. All that it points to is valid during the callback alone.
typedef struct subjit_op_call {
  size_t struct_size;
  const DLTensor* inputs;  // Dense. For a plan they have no data.
  size_t input_count;
  size_t output_count;
  const subjit_attribute* const* attributes;
  size_t attribute_count;
} subjit_op_call;

// It converts to the type of the kernel's parameter. This struct never grows.
typedef struct subjit_op_scalar {
  int32_t is_real;
  int64_t integer;
  double real;
} subjit_op_scalar;

// The kernel takes a pointer per input, a pointer per output, and then the scalars. The tensors are
// dense, and aligned to 16 bytes. It must not write its inputs.
typedef struct subjit_op_plan {
  size_t struct_size;
  const DLTensor* outputs;  // Their dtypes and shapes.
  size_t output_count;
  const char* kernel;  // Such as "scale" or "scale<float, 4>".
  int64_t grid[3];     // A zero stands for 1, but in grid[0] it launches nothing.
  int64_t block[3];
  int64_t shared_bytes;  // For `extern __shared__`.
  const subjit_op_scalar* scalars;
  size_t scalar_count;
  int32_t zero_outputs;  // Nonzero to have the outputs start as zeros.
} subjit_op_plan;

typedef struct subjit_op_planner subjit_op_planner;
subjit_status* subjit_op_set_plan(subjit_op_planner* planner, const subjit_op_plan* plan);

// The callbacks may run on any threads, at once, until the process ends.
typedef struct subjit_op {
  size_t struct_size;
  const char* domain;  // Such as "com.example". Nodes of any opset match.
  const char* name;
  const char* source;
  const char* file;  // What the compiler's messages call the source. It may be NULL.

  // Calls subjit_op_set_plan. The same call must always get the same plan.
  subjit_status* (*plan)(void* user, const subjit_op_call* call, subjit_op_planner* planner);

  // Fills the outputs, for the CPU. It may be NULL.
  subjit_status* (*host)(void* user, const subjit_op_call* call, const DLTensor* outputs);
  void* user;
} subjit_op;

// Graphs that are partitioned from now on use it, even if the name was registered before.
subjit_status* subjit_register_op(const subjit_op* op);

typedef struct subjit_finding {
  size_t struct_size;
  int32_t line;
  const char* cuda;     // What stands there, for people.
  const char* hip;      // What it became, likewise. NULL if it is left as it was.
  const char* why_not;  // NULL if it was replaced.
} subjit_finding;

// Translates kernel source to HIP, as compiling a custom op for an AMD GPU does. The text may come
// in several pieces. Then each replacement, and each use that has no translation, is visited.
typedef subjit_status* (*subjit_finding_visitor)(void* user, const subjit_finding* finding);
subjit_status* subjit_hipify(const char* source, subjit_text_visitor take_text,
                             subjit_finding_visitor visit, void* user);

// ---- The cache folder
//
// These work on the folder that the options name, which other processes may be using. Files that
// are not subjit's are left alone.

typedef struct subjit_cache_entry {
  size_t struct_size;
  const char* path;
  const char* kind;         // "program", "kernel", "subgraph" or another.
  const char* description;  // For people: what a program was made from. Otherwise empty.
  int64_t bytes;
  int64_t last_used;  // In seconds since 1970.
  int32_t damaged;
} subjit_cache_entry;

// Reads and checks every entry, the least recently used first.
typedef subjit_status* (*subjit_cache_visitor)(void* user, const subjit_cache_entry* entry);
subjit_status* subjit_cache_list(const subjit_options* options, subjit_cache_visitor visit,
                                 void* user);

// Removes the least recently used entries until the rest take at most "disk_cache_bytes".
subjit_status* subjit_cache_prune(const subjit_options* options, int64_t* bytes_freed);

// Writes every entry to one file, which the "bundle" option takes.
subjit_status* subjit_cache_pack(const subjit_options* options, const char* path,
                                 const subjit_context* context);

// Compiles, for the options' target, the subgraphs and signatures of the programs in a bundle or in
// another cache folder. It goes on after a failure, and returns the first.
subjit_status* subjit_cache_warm_from(const subjit_options* options, const char* path,
                                      const subjit_context* context);

// Fails unless the folder will serve another process with all that this one has warmed into it
// since the last check: if that is nothing, was not written, was evicted, passes
// "disk_cache_bytes", or will not be trusted.
subjit_status* subjit_cache_check_warmed(const subjit_options* options);

#pragma GCC visibility pop

#ifdef __cplusplus
}  // extern "C"
#endif

#endif  // SUBJIT_SUBJIT_H_
