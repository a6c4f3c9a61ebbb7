// The part of ONNX Runtime's C ABI that the plugin uses. Later versions only append to its tables
// and structs. Functions and members keep ONNX Runtime's names, so its manual applies.
//
// No header of ONNX Runtime's is needed to build this. tests/onnxruntime_plugin/abi_test.cc checks
// it against them.

#ifndef SUBJIT_INTEGRATIONS_ONNXRUNTIME_ABI_H_
#define SUBJIT_INTEGRATIONS_ONNXRUNTIME_ABI_H_

#include <array>
#include <cstddef>
#include <cstdint>

// Opaque handles.
struct OrtApi;
struct OrtEpApi;
struct OrtEpDevice;
struct OrtEpGraphSupportInfo;
struct OrtGraph;
struct OrtHardwareDevice;
struct OrtKernelContext;
struct OrtKeyValuePairs;
struct OrtLogger;
struct OrtMemoryDevice;
struct OrtMemoryInfo;
struct OrtNode;
struct OrtNodeComputeContext;
struct OrtOpAttr;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtSyncStream;
struct OrtSyncStreamImpl;
struct OrtTensorTypeAndShapeInfo;
struct OrtTypeInfo;
struct OrtValue;
struct OrtValueInfo;

namespace subjit::ort {

// The plugin loads into ONNX Runtime 1.23 and later, so it must call nothing that is newer.
inline constexpr uint32_t kApiVersion = 23;

// Null is success. Whoever is given any other must release it.
using Result = OrtStatus*;

// X(enum, ONNX Runtime's name, constants), where each constant is Y(constant, its name, value).
// ONNX Runtime may also give values that are not listed.
// clang-format off
#define SUBJIT_ORT_ENUMS(X, Y)                                       \
  X(ErrorCode, OrtErrorCode,                                         \
    Y(kFail, ORT_FAIL, 1)                                            \
    Y(kInvalidArgument, ORT_INVALID_ARGUMENT, 2))                    \
  X(LogLevel, OrtLoggingLevel,                                       \
    Y(kInfo, ORT_LOGGING_LEVEL_INFO, 1)                              \
    Y(kWarning, ORT_LOGGING_LEVEL_WARNING, 2))                       \
  X(TypeKind, ONNXType,                                              \
    Y(kTensor, ONNX_TYPE_TENSOR, 1))                                 \
  X(ElementType, ONNXTensorElementDataType,                          \
    Y(kFloat32, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, 1)              \
    Y(kUint8, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, 2)                \
    Y(kInt8, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8, 3)                  \
    Y(kUint16, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16, 4)              \
    Y(kInt16, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16, 5)                \
    Y(kInt32, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, 6)                \
    Y(kInt64, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, 7)                \
    Y(kBool, ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL, 9)                  \
    Y(kFloat16, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, 10)           \
    Y(kFloat64, ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, 11)            \
    Y(kUint32, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32, 12)             \
    Y(kUint64, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64, 13)             \
    Y(kBFloat16, ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, 16))        \
  X(AttributeType, OrtOpAttrType,                                    \
    Y(kInt, ORT_OP_ATTR_INT, 1)                                      \
    Y(kInts, ORT_OP_ATTR_INTS, 2)                                    \
    Y(kFloat, ORT_OP_ATTR_FLOAT, 3)                                  \
    Y(kFloats, ORT_OP_ATTR_FLOATS, 4)                                \
    Y(kString, ORT_OP_ATTR_STRING, 5)                                \
    Y(kStrings, ORT_OP_ATTR_STRINGS, 6)                              \
    Y(kTensor, ORT_OP_ATTR_TENSOR, 8))                               \
  X(HardwareType, OrtHardwareDeviceType,                             \
    Y(kCpu, OrtHardwareDeviceType_CPU, 0))                           \
  X(DeviceType, OrtMemoryInfoDeviceType,                             \
    Y(kCpu, OrtMemoryInfoDeviceType_CPU, 0)                          \
    Y(kGpu, OrtMemoryInfoDeviceType_GPU, 1))                         \
  X(MemoryType, OrtDeviceMemoryType,                                 \
    Y(kDefault, OrtDeviceMemoryType_DEFAULT, 0)                      \
    Y(kHostAccessible, OrtDeviceMemoryType_HOST_ACCESSIBLE, 5))      \
  X(AllocatorType, OrtAllocatorType,                                 \
    Y(kDevice, OrtDeviceAllocator, 0))
// clang-format on

#define SUBJIT_DEFINE_ENUM(type, name, constants) enum class type : int32_t { constants };
#define SUBJIT_DEFINE_ENUMERATOR(constant, name, value) constant = (value),
SUBJIT_ORT_ENUMS(SUBJIT_DEFINE_ENUM, SUBJIT_DEFINE_ENUMERATOR)
#undef SUBJIT_DEFINE_ENUM
#undef SUBJIT_DEFINE_ENUMERATOR

struct ApiBase {
  const OrtApi* (*GetApi)(uint32_t version);  // Null if ONNX Runtime is older than that.
  const char* (*GetVersionString)();
};

struct FusionOptions {
  uint32_t ort_version_supported = kApiVersion;
  bool drop_constant_initializers = false;
};

// The plugin's objects derive from the structs below, and set their callbacks. These stand for the
// optional callbacks that stay null, up to the last one of ONNX Runtime 1.24.
template <size_t kCount>
using NullCallbacks = std::array<void (*)(), kCount>;

struct Allocator {
  uint32_t version = kApiVersion;
  void* (*Alloc)(Allocator* self, size_t bytes) = nullptr;
  void (*Free)(Allocator* self, void* memory) = nullptr;
  const OrtMemoryInfo* (*Info)(const Allocator* self) = nullptr;
  void* (*Reserve)(Allocator* self, size_t bytes) = nullptr;
  NullCallbacks<2> rest = {};
};

struct DataTransfer {
  uint32_t ort_version_supported = kApiVersion;
  void (*Release)(DataTransfer* self) = nullptr;
  bool (*CanCopy)(const DataTransfer* self, const OrtMemoryDevice* from,
                  const OrtMemoryDevice* to) = nullptr;
  Result (*CopyTensors)(DataTransfer* self, const OrtValue** from, OrtValue** to,
                        OrtSyncStream** streams, size_t count) = nullptr;
};

struct NodeComputeInfo {
  uint32_t ort_version_supported = kApiVersion;
  Result (*CreateState)(NodeComputeInfo* self, OrtNodeComputeContext*, void** state) = nullptr;
  Result (*Compute)(NodeComputeInfo* self, void* state, OrtKernelContext*) = nullptr;
  void (*ReleaseState)(NodeComputeInfo* self, void* state) = nullptr;
};

// An execution provider.
struct Ep {
  uint32_t ort_version_supported = kApiVersion;
  const char* (*GetName)(const Ep* self) = nullptr;
  Result (*GetCapability)(Ep* self, const OrtGraph*, OrtEpGraphSupportInfo* claims) = nullptr;
  Result (*Compile)(Ep* self, const OrtGraph** replaced, const OrtNode** fused_nodes, size_t count,
                    NodeComputeInfo** compiled, OrtNode** context_nodes) = nullptr;
  void (*ReleaseNodeComputeInfos)(Ep* self, NodeComputeInfo** compiled, size_t count) = nullptr;
  NullCallbacks<10> rest = {};
};

struct EpFactory {
  uint32_t ort_version_supported = kApiVersion;
  const char* (*GetName)(const EpFactory* self) = nullptr;
  const char* (*GetVendor)(const EpFactory* self) = nullptr;
  Result (*GetSupportedDevices)(EpFactory* self, const OrtHardwareDevice* const* devices,
                                size_t device_count, OrtEpDevice** offers, size_t capacity,
                                size_t* offer_count) = nullptr;
  Result (*CreateEp)(EpFactory* self, const OrtHardwareDevice* const* devices,
                     const OrtKeyValuePairs* const* metadata, size_t device_count,
                     const OrtSessionOptions*, const OrtLogger*, Ep** made) = nullptr;
  void (*ReleaseEp)(EpFactory* self, Ep*) = nullptr;
  uint32_t (*GetVendorId)(const EpFactory* self) = nullptr;
  const char* (*GetVersion)(const EpFactory* self) = nullptr;
  NullCallbacks<1> skipped = {};
  Result (*CreateAllocator)(EpFactory* self, const OrtMemoryInfo*, const OrtKeyValuePairs* options,
                            Allocator** made) = nullptr;
  void (*ReleaseAllocator)(EpFactory* self, Allocator*) = nullptr;
  Result (*CreateDataTransfer)(EpFactory* self, DataTransfer** made) = nullptr;
  bool (*IsStreamAware)(const EpFactory* self) = nullptr;
  Result (*CreateSyncStreamForDevice)(EpFactory* self, const OrtMemoryDevice*,
                                      const OrtKeyValuePairs* options,
                                      OrtSyncStreamImpl** made) = nullptr;
  NullCallbacks<4> rest = {};
};

// What ONNX Runtime looks up in the plugin's library.
extern "C" [[gnu::visibility("default")]] Result CreateEpFactories(const char* registered_name,
                                                                   const ApiBase* base,
                                                                   const OrtLogger* logger,
                                                                   EpFactory** factories,
                                                                   size_t capacity, size_t* count);
extern "C" [[gnu::visibility("default")]] Result ReleaseEpFactory(EpFactory* factory);

// An OrtApi is an array of function pointers. X(position, name, type).
#define SUBJIT_ORT_FUNCTIONS(X)                                                                  \
  X(0, CreateStatus, Result(ErrorCode, const char* message))                                     \
  X(2, GetErrorMessage, const char*(const OrtStatus*))                                           \
  X(51, GetTensorMutableData, Result(OrtValue*, void**))                                         \
  X(55, CastTypeInfoToTensorInfo, Result(const OrtTypeInfo*, const OrtTensorTypeAndShapeInfo**)) \
  X(56, GetOnnxTypeFromTypeInfo, Result(const OrtTypeInfo*, TypeKind*))                          \
  X(60, GetTensorElementType, Result(const OrtTensorTypeAndShapeInfo*, ElementType*))            \
  X(61, GetDimensionsCount, Result(const OrtTensorTypeAndShapeInfo*, size_t*))                   \
  X(62, GetDimensions, Result(const OrtTensorTypeAndShapeInfo*, int64_t*, size_t))               \
  X(65, GetTensorTypeAndShape, Result(const OrtValue*, OrtTensorTypeAndShapeInfo** made))        \
  X(90, KernelContext_GetInput,                                                                  \
    Result(const OrtKernelContext*, size_t position, const OrtValue**))                          \
  X(91, KernelContext_GetOutput,                                                                 \
    Result(OrtKernelContext*, size_t position, const int64_t* shape, size_t rank, OrtValue**))   \
  X(93, ReleaseStatus, void(OrtStatus*))                                                         \
  X(94, ReleaseMemoryInfo, void(OrtMemoryInfo*))                                                 \
  X(96, ReleaseValue, void(OrtValue*))                                                           \
  X(99, ReleaseTensorTypeAndShapeInfo, void(OrtTensorTypeAndShapeInfo*))                         \
  X(193, KernelContext_GetGPUComputeStream, Result(const OrtKernelContext*, void**))             \
  X(246, KernelContext_GetLogger, Result(const OrtKernelContext*, const OrtLogger**))            \
  X(247, Logger_LogMessage,                                                                      \
    Result(const OrtLogger*, LogLevel, const char* message, const char* file, int line,          \
           const char* function))                                                                \
  X(272, ReadOpAttr,                                                                             \
    Result(const OrtOpAttr*, AttributeType, void* to, size_t capacity, size_t* bytes))           \
  X(274, KernelContext_ParallelFor,                                                              \
    Result(const OrtKernelContext*, void (*task)(void* state, size_t index), size_t count,       \
           size_t batches, void* state))                                                         \
  X(289, GetValueInfoName, Result(const OrtValueInfo*, const char**))                            \
  X(290, GetValueInfoTypeInfo, Result(const OrtValueInfo*, const OrtTypeInfo**))                 \
  X(295, CreateKeyValuePairs, void(OrtKeyValuePairs * *made))                                    \
  X(296, AddKeyValuePair, void(OrtKeyValuePairs*, const char* key, const char* value))           \
  X(298, GetKeyValuePairs,                                                                       \
    void(const OrtKeyValuePairs*, const char* const** keys, const char* const** values,          \
         size_t* count))                                                                         \
  X(300, ReleaseKeyValuePairs, void(OrtKeyValuePairs*))                                          \
  X(307, HardwareDevice_Type, HardwareType(const OrtHardwareDevice*))                            \
  X(317, GetEpApi, const OrtEpApi*())                                                            \
  X(318, GetTensorSizeInBytes, Result(const OrtValue*, size_t*))                                 \
  X(320, CreateMemoryInfo_V2,                                                                    \
    Result(const char* name, DeviceType, uint32_t pci_vendor, int32_t device, MemoryType,        \
           size_t alignment, AllocatorType, OrtMemoryInfo** made))                               \
  X(324, ValueInfo_GetValueNumConsumers, Result(const OrtValueInfo*, size_t*))                   \
  X(326, ValueInfo_GetInitializerValue, Result(const OrtValueInfo*, const OrtValue**))           \
  X(330, ValueInfo_IsGraphOutput, Result(const OrtValueInfo*, bool*))                            \
  X(331, ValueInfo_IsConstantInitializer, Result(const OrtValueInfo*, bool*))                    \
  X(336, Graph_GetNumOperatorSets, Result(const OrtGraph*, size_t*))                             \
  X(337, Graph_GetOperatorSets,                                                                  \
    Result(const OrtGraph*, const char** domains, int64_t* versions, size_t))                    \
  X(340, Graph_GetNumOutputs, Result(const OrtGraph*, size_t*))                                  \
  X(341, Graph_GetOutputs, Result(const OrtGraph*, const OrtValueInfo**, size_t))                \
  X(344, Graph_GetNumNodes, Result(const OrtGraph*, size_t*))                                    \
  X(345, Graph_GetNodes, Result(const OrtGraph*, const OrtNode**, size_t))                       \
  X(346, Graph_GetParentNode, Result(const OrtGraph*, const OrtNode**))                          \
  X(349, Node_GetName, Result(const OrtNode*, const char**))                                     \
  X(350, Node_GetOperatorType, Result(const OrtNode*, const char**))                             \
  X(351, Node_GetDomain, Result(const OrtNode*, const char**))                                   \
  X(353, Node_GetNumInputs, Result(const OrtNode*, size_t*))                                     \
  X(354, Node_GetInputs, Result(const OrtNode*, const OrtValueInfo**, size_t))                   \
  X(355, Node_GetNumOutputs, Result(const OrtNode*, size_t*))                                    \
  X(356, Node_GetOutputs, Result(const OrtNode*, const OrtValueInfo**, size_t))                  \
  X(357, Node_GetNumImplicitInputs, Result(const OrtNode*, size_t*))                             \
  X(358, Node_GetImplicitInputs, Result(const OrtNode*, const OrtValueInfo**, size_t))           \
  X(359, Node_GetNumAttributes, Result(const OrtNode*, size_t*))                                 \
  X(360, Node_GetAttributes, Result(const OrtNode*, const OrtOpAttr**, size_t))                  \
  X(362, OpAttr_GetTensorAttributeAsOrtValue, Result(const OrtOpAttr*, OrtValue** made))         \
  X(363, OpAttr_GetType, Result(const OrtOpAttr*, AttributeType*))                               \
  X(364, OpAttr_GetName, Result(const OrtOpAttr*, const char**))                                 \
  X(368, Node_GetEpName, Result(const OrtNode*, const char**))                                   \
  X(378, GetTensorData, Result(const OrtValue*, const void**))                                   \
  X(379, GetSessionOptionsConfigEntries,                                                         \
    Result(const OrtSessionOptions*, OrtKeyValuePairs** made))                                   \
  X(384, SyncStream_GetHandle, void*(OrtSyncStream*))

// The same for the OrtEpApi.
#define SUBJIT_ORT_EP_FUNCTIONS(X)                                                             \
  X(0, CreateEpDevice,                                                                         \
    Result(EpFactory*, const OrtHardwareDevice*, const OrtKeyValuePairs* metadata,             \
           const OrtKeyValuePairs* options, OrtEpDevice** made))                               \
  X(2, EpGraphSupportInfo_AddNodesToFuse,                                                      \
    Result(OrtEpGraphSupportInfo*, const OrtNode* const*, size_t count, const FusionOptions*)) \
  X(5, EpDevice_AddAllocatorInfo, Result(OrtEpDevice*, const OrtMemoryInfo*))                  \
  X(7, Value_GetMemoryDevice, const OrtMemoryDevice*(const OrtValue*))                         \
  X(9, MemoryDevice_GetDeviceType, DeviceType(const OrtMemoryDevice*))                         \
  X(10, MemoryDevice_GetMemoryType, MemoryType(const OrtMemoryDevice*))                        \
  X(11, MemoryDevice_GetVendorId, uint32_t(const OrtMemoryDevice*))                            \
  X(12, MemoryDevice_GetDeviceId, uint32_t(const OrtMemoryDevice*))

}  // namespace subjit::ort

#endif  // SUBJIT_INTEGRATIONS_ONNXRUNTIME_ABI_H_
