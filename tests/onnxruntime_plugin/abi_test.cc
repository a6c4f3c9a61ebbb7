// The plugin's own declarations against ONNX Runtime's headers. A difference fails the build.

#include "integrations/onnxruntime/abi.h"

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

#ifdef SUBJIT_HAS_ONNXRUNTIME_HEADERS
#include <onnxruntime_c_api.h>
// GCC warns that it drops warn_unused_result from template arguments.
#pragma GCC diagnostic ignored "-Wignored-attributes"
#endif

namespace subjit::ort {
namespace {

#ifdef SUBJIT_HAS_ONNXRUNTIME_HEADERS

// A type of ours, with ONNX Runtime's enums and structs in place of the plugin's. One of theirs
// only loses `noexcept`, which makes no difference to a call.
template <typename T>
struct Translate : std::type_identity<T> {};
template <typename T>
using Translated = typename Translate<T>::type;

template <typename T>
struct Translate<T*> : std::type_identity<Translated<T>*> {};
template <typename T>
struct Translate<const T> : std::type_identity<const Translated<T>> {};
template <typename Returned, typename... Parameters, bool kNoexcept>
struct Translate<Returned(Parameters...) noexcept(kNoexcept)>
    : std::type_identity<Translated<Returned>(Translated<Parameters>...)> {};

#define SUBJIT_TRANSLATE(ours, theirs, ...) \
  template <>                               \
  struct Translate<ours> : std::type_identity<theirs> {};
SUBJIT_ORT_ENUMS(SUBJIT_TRANSLATE, )
SUBJIT_TRANSLATE(ApiBase, OrtApiBase)
SUBJIT_TRANSLATE(FusionOptions, OrtNodeFusionOptions)
SUBJIT_TRANSLATE(Allocator, OrtAllocator)
SUBJIT_TRANSLATE(DataTransfer, OrtDataTransferImpl)
SUBJIT_TRANSLATE(NodeComputeInfo, OrtNodeComputeInfo)
SUBJIT_TRANSLATE(Ep, OrtEp)
SUBJIT_TRANSLATE(EpFactory, OrtEpFactory)

template <typename Ours, typename Theirs>
constexpr bool kSameType = std::is_same_v<Translated<Ours>, Translated<Theirs>>;

static_assert(
    kSameType<Result(const Ep*, LogLevel), OrtStatus*(const OrtEp*, OrtLoggingLevel) noexcept>);
static_assert(!kSameType<void(const Ep*), void(OrtEp*)>);
static_assert(!kSameType<void(LogLevel), void(OrtErrorCode)>);
static_assert(!kSameType<void(size_t), void(size_t, size_t)>);

#define SUBJIT_ASSERT_ENTRY(table, position, name, type)                   \
  static_assert(offsetof(table, name) == (position) * sizeof(void (*)())); \
  static_assert(kSameType<std::add_pointer_t<type>, decltype(table::name)>);
#define SUBJIT_ASSERT_FUNCTION(...) SUBJIT_ASSERT_ENTRY(OrtApi, __VA_ARGS__)
#define SUBJIT_ASSERT_EP_FUNCTION(...) SUBJIT_ASSERT_ENTRY(OrtEpApi, __VA_ARGS__)

TEST(AbiTest, FunctionsMatchHeaders) {
  static_assert(kApiVersion <= ORT_API_VERSION);
  SUBJIT_ORT_FUNCTIONS(SUBJIT_ASSERT_FUNCTION)
  SUBJIT_ORT_EP_FUNCTIONS(SUBJIT_ASSERT_EP_FUNCTION)
  static_assert(kSameType<decltype(&CreateEpFactories), CreateEpApiFactoriesFn>);
  static_assert(kSameType<decltype(&ReleaseEpFactory), ReleaseEpApiFactoryFn>);
}

#define SUBJIT_ASSERT_ENUM(ours, theirs, constants) \
  {                                                 \
    using Ours = ours;                              \
    static_assert(sizeof(Ours) == sizeof(theirs));  \
    constants                                       \
  }
#define SUBJIT_ASSERT_CONSTANT(constant, name, value) \
  static_assert(kSameType<Ours, decltype(name)>);     \
  static_assert(static_cast<int32_t>(Ours::constant) == (name));

TEST(AbiTest, EnumsMatchHeaders) { SUBJIT_ORT_ENUMS(SUBJIT_ASSERT_ENUM, SUBJIT_ASSERT_CONSTANT) }

// Versions after 1.24 append members, which they read only if the struct states such a version.
template <typename Ours>
constexpr bool kHasRoom = ORT_API_VERSION > 24 || sizeof(Ours) >= sizeof(Translated<Ours>);

#define SUBJIT_ASSERT_MEMBER(ours, member)                                     \
  static_assert(offsetof(ours, member) == offsetof(Translated<ours>, member)); \
  static_assert(kSameType<decltype(ours::member), decltype(Translated<ours>::member)>)

TEST(AbiTest, StructsMatchHeaders) {
  static_assert(kHasRoom<ApiBase>);
  SUBJIT_ASSERT_MEMBER(ApiBase, GetApi);
  SUBJIT_ASSERT_MEMBER(ApiBase, GetVersionString);

  static_assert(kHasRoom<FusionOptions>);
  SUBJIT_ASSERT_MEMBER(FusionOptions, ort_version_supported);
  SUBJIT_ASSERT_MEMBER(FusionOptions, drop_constant_initializers);

  static_assert(kHasRoom<Allocator>);
  SUBJIT_ASSERT_MEMBER(Allocator, version);
  SUBJIT_ASSERT_MEMBER(Allocator, Alloc);
  SUBJIT_ASSERT_MEMBER(Allocator, Free);
  SUBJIT_ASSERT_MEMBER(Allocator, Info);
  SUBJIT_ASSERT_MEMBER(Allocator, Reserve);

  static_assert(kHasRoom<DataTransfer>);
  SUBJIT_ASSERT_MEMBER(DataTransfer, ort_version_supported);
  SUBJIT_ASSERT_MEMBER(DataTransfer, Release);
  SUBJIT_ASSERT_MEMBER(DataTransfer, CanCopy);
  SUBJIT_ASSERT_MEMBER(DataTransfer, CopyTensors);

  static_assert(kHasRoom<NodeComputeInfo>);
  SUBJIT_ASSERT_MEMBER(NodeComputeInfo, ort_version_supported);
  SUBJIT_ASSERT_MEMBER(NodeComputeInfo, CreateState);
  SUBJIT_ASSERT_MEMBER(NodeComputeInfo, Compute);
  SUBJIT_ASSERT_MEMBER(NodeComputeInfo, ReleaseState);

  static_assert(kHasRoom<Ep>);
  SUBJIT_ASSERT_MEMBER(Ep, ort_version_supported);
  SUBJIT_ASSERT_MEMBER(Ep, GetName);
  SUBJIT_ASSERT_MEMBER(Ep, GetCapability);
  SUBJIT_ASSERT_MEMBER(Ep, Compile);
  SUBJIT_ASSERT_MEMBER(Ep, ReleaseNodeComputeInfos);

  static_assert(kHasRoom<EpFactory>);
  SUBJIT_ASSERT_MEMBER(EpFactory, ort_version_supported);
  SUBJIT_ASSERT_MEMBER(EpFactory, GetName);
  SUBJIT_ASSERT_MEMBER(EpFactory, GetVendor);
  SUBJIT_ASSERT_MEMBER(EpFactory, GetSupportedDevices);
  SUBJIT_ASSERT_MEMBER(EpFactory, CreateEp);
  SUBJIT_ASSERT_MEMBER(EpFactory, ReleaseEp);
  SUBJIT_ASSERT_MEMBER(EpFactory, GetVendorId);
  SUBJIT_ASSERT_MEMBER(EpFactory, GetVersion);
  SUBJIT_ASSERT_MEMBER(EpFactory, CreateAllocator);
  SUBJIT_ASSERT_MEMBER(EpFactory, ReleaseAllocator);
  SUBJIT_ASSERT_MEMBER(EpFactory, CreateDataTransfer);
  SUBJIT_ASSERT_MEMBER(EpFactory, IsStreamAware);
  SUBJIT_ASSERT_MEMBER(EpFactory, CreateSyncStreamForDevice);
}

#else

TEST(AbiTest, MatchesHeaders) { GTEST_SKIP() << "ONNX Runtime's headers are not installed"; }

#endif

}  // namespace
}  // namespace subjit::ort
