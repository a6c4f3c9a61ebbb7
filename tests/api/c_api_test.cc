// What the C++ layer cannot say: null arguments, struct sizes, malformed tensors, failed
// allocation.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/config.h"
#include "tests/api/from_c.h"
#include "tests/api/helpers.h"

namespace {

// How many more allocations succeed on this thread, or -1 for all.
thread_local int allocations_left = -1;

}  // namespace

// These replace the library's too. TSan insists on its own.
#ifndef ABSL_HAVE_THREAD_SANITIZER
#pragma GCC visibility push(default)
void* operator new(size_t size) {
  if (allocations_left == 0) throw std::bad_alloc();
  if (allocations_left > 0) --allocations_left;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
#pragma GCC visibility pop
#endif

namespace subjit {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::Pair;

std::pair<subjit_code, std::string> Outcome(subjit_status* status) {
  std::pair<subjit_code, std::string> outcome = {subjit_status_code(status),
                                                 subjit_status_message(status)};
  subjit_status_destroy(status);
  return outcome;
}

auto Ok() { return Pair(SUBJIT_OK, ""); }
auto Invalid(const std::string& text) { return Pair(SUBJIT_INVALID_ARGUMENT, HasSubstr(text)); }

TEST(CApi, LaunchesFromC) {
  const std::array<float, 3> x = {1, -2, 3};
  std::array<float, 3> y = {};
  EXPECT_THAT(Outcome(subjit_test_negate(x.data(), y.data(), 3)), Ok());
  EXPECT_THAT(y, ElementsAre(-1, 2, -3));
}

template <typename... Parameters>
void ExpectRefusesZeros(subjit_status* (*function)(Parameters...)) {
  EXPECT_THAT(Outcome(function(Parameters{}...)), Invalid("is null"));
}

TEST(CApi, NullArgumentsAreStatuses) {
  [](auto... functions) { (ExpectRefusesZeros(functions), ...); }(
      subjit_options_create, subjit_options_set, subjit_list_options, subjit_list_devices,
      subjit_list_counters, subjit_tensor_allocate, subjit_tensor_copy, subjit_tensor_load,
      subjit_tensor_save, subjit_graph_create, subjit_graph_load, subjit_graph_parse,
      subjit_graph_save, subjit_graph_add_value, subjit_graph_add_node, subjit_graph_set_attribute,
      subjit_graph_add_output, subjit_graph_get_info, subjit_graph_get_value, subjit_graph_get_node,
      subjit_graph_get_attribute, subjit_graph_partition, subjit_launch_create,
      subjit_launch_create_for_node, subjit_launch_get_info, subjit_launch_bind, subjit_launch_run,
      subjit_launch_run_into, subjit_launch_infer, subjit_session_create, subjit_session_get_graph,
      subjit_session_run, subjit_session_warm, subjit_session_explain, subjit_session_list_stats,
      subjit_launch_explain, subjit_profile_create, subjit_profile_list, subjit_profile_format);

  subjit_options_destroy(nullptr);
  subjit_graph_destroy(nullptr);
  subjit_launch_destroy(nullptr);
  subjit_session_destroy(nullptr);
}

TEST(CApi, NullArraysAndWrongCountsAreStatuses) {
  const Graph graph = Chain().Partition();
  const Launch launch(graph, 0);
  const Session session(graph);
  const std::array<float, 2> x = {};
  const std::array<int64_t, 2> shape = {1, 2};
  const DLTensor input = View(x.data(), shape);
  std::array<DLManagedTensor*, 2> outputs = {};

  const auto check = [&](auto run, const auto* handle) {
    EXPECT_THAT(Outcome(run(handle, nullptr, 1, outputs.data(), 1, nullptr)), Invalid("is null"));
    EXPECT_THAT(Outcome(run(handle, &input, 1, nullptr, 1, nullptr)), Invalid("is null"));
    EXPECT_THAT(Outcome(run(handle, &input, 0, outputs.data(), 1, nullptr)), Invalid("0"));
    EXPECT_THAT(Outcome(run(handle, &input, 1, outputs.data(), 2, nullptr)), Invalid("2"));
    EXPECT_THAT(Outcome(run(handle, &input, 1, outputs.data(), SIZE_MAX, nullptr)), Invalid("1"));
    EXPECT_THAT(outputs, ElementsAre(nullptr, nullptr));
  };
  check(subjit_launch_run, launch.get());
  check(subjit_launch_infer, launch.get());
  check(subjit_session_run, session.get());
}

TEST(CApi, MalformedTensorsAreStatusesEverywhere) {
  const Graph graph = Chain().Partition();
  const Launch launch(graph, 0);
  const Session session(graph);
  const Session reference(Chain(), {{"device", "reference"}});
  std::array<float, 2> x = {};
  const std::array<int64_t, 2> shape = {1, 2};
  std::array<int64_t, 2> negative = {-1, 2};
  std::array<int64_t, 2> huge = {INT64_MAX, 2};
  const DLTensor good = View(x.data(), shape);

  std::vector<DLTensor> bad(9, good);
  bad[0].ndim = -1;
  bad[1].shape = nullptr;
  bad[2].shape = negative.data();
  bad[3].shape = huge.data();
  bad[4].data = nullptr;
  bad[5].dtype.lanes = 4;
  bad[6].dtype = {kDLComplex, 64, 1};
  bad[7].dtype = {kDLFloat, 8, 1};
  bad[8].device.device_type = kDLVulkan;
  for (const DLTensor& tensor : bad) {
    SCOPED_TRACE(&tensor - bad.data());
    EXPECT_THROW(launch.Run({tensor}), Error);
    EXPECT_THROW(launch.RunInto({good}, {tensor}), Error);
    EXPECT_THROW(session.Run({tensor}), Error);
    EXPECT_THROW(reference.Run({tensor}), Error);
    EXPECT_THROW(Copy(tensor, good), Error);
    EXPECT_THROW(Copy(good, tensor), Error);
    EXPECT_THROW(Save(tensor, TempPath("bad.npy")), Error);
    EXPECT_THROW(Graph().AddConstant("c", tensor), Error);
  }
}

TEST(CApi, StructsFromOlderHeadersAreNotOverrun) {
  const Graph graph = Chain();
  subjit_graph_info info = {.struct_size = offsetof(subjit_graph_info, inputs), .input_count = 77};
  EXPECT_THAT(Outcome(subjit_graph_get_info(graph.get(), &info)), Ok());
  EXPECT_EQ(info.node_count, 4);
  EXPECT_EQ(info.input_count, 77);

  info.struct_size = 0;
  EXPECT_THAT(Outcome(subjit_graph_get_info(graph.get(), &info)), Invalid("struct_size"));
}

TEST(CApi, FieldsFromNewerHeadersMustBeZero) {
  subjit_graph* raw = nullptr;
  ASSERT_THAT(Outcome(subjit_graph_create(&raw)), Ok());
  const Graph owner(raw);
  struct {
    subjit_value value;
    int64_t newer;
  } extended = {{.struct_size = sizeof extended, .name = "x"}, 0};
  EXPECT_THAT(Outcome(subjit_graph_add_value(raw, &extended.value, nullptr)), Ok());

  extended.newer = 1;
  EXPECT_THAT(Outcome(subjit_graph_add_value(raw, &extended.value, nullptr)),
              Pair(SUBJIT_UNIMPLEMENTED, HasSubstr("as new as the header")));
  EXPECT_THAT(Outcome(subjit_graph_get_value(raw, 0, &extended.value)), Ok());
  EXPECT_EQ(extended.newer, 0);
}

TEST(CApi, RunningOutOfMemoryIsAStatus) {
#ifdef ABSL_HAVE_THREAD_SANITIZER
  GTEST_SKIP() << "allocations cannot be made to fail";
#endif
  const Graph graph = Chain();
  for (int budget = 0;; ++budget) {
    subjit_graph* partitioned = nullptr;
    allocations_left = budget;
    subjit_status* status =
        subjit_graph_partition(graph.get(), nullptr, nullptr, nullptr, &partitioned);
    allocations_left = -1;
    subjit_graph_destroy(partitioned);
    if (status == nullptr) {
      EXPECT_GT(budget, 0);
      break;
    }
    ASSERT_THAT(Outcome(status), Pair(SUBJIT_RESOURCE_EXHAUSTED, "out of memory"));
  }
}

TEST(CApi, ACachedLaunchTakesNothingFromTheHeap) {
  const Launch launch(Chain().Partition(), 0);
  std::array<float, 2> x = {1, -2};
  std::array<float, 2> y = {};
  const auto allocate = [&](size_t, const DLTensor&) { return y.data(); };
  const auto log = [](subjit_log_level, const char*) {};
  Context context;
  context.SetAllocator(allocate);
  context.SetLog(log);
  const auto run = [&] {
    launch.RunInto({View(x.data(), {1, 2})}, {View(y.data(), {1, 2})});
    launch.RunWithAllocator({View(x.data(), {1, 2})}, context);
  };
  run();
  constexpr int kBudget = 1000;
  allocations_left = kBudget;
  run();
  const int allocations = kBudget - std::exchange(allocations_left, -1);
  EXPECT_EQ(allocations, 0);
  EXPECT_THAT(y, ElementsAre(-2, -6));
}

TEST(CApi, AVisitorsErrorStopsTheListing) {
  int visits = 0;
  const auto visit = [](void* user, const subjit_counter*) {
    ++*static_cast<int*>(user);
    return subjit_status_create(SUBJIT_NOT_FOUND, "enough");
  };
  EXPECT_THAT(Outcome(subjit_list_counters(visit, &visits)), Pair(SUBJIT_NOT_FOUND, "enough"));
  EXPECT_EQ(visits, 1);
}

TEST(Options, AreListedAndSetByName) {
  EXPECT_THAT(ListOptions(), Contains(Field(&OptionInfo::name, "cache_dir")));
  EXPECT_THAT([] { Options().Set("thread", "2"); }, Fails(SUBJIT_INVALID_ARGUMENT, "thread"));
  EXPECT_THAT([] { Options().Set("threads", "many"); }, Fails(SUBJIT_INVALID_ARGUMENT, "many"));
}

TEST(Devices, IncludeAUsableCpu) {
  EXPECT_THAT(ListDevices(),
              Contains(AllOf(Field(&DeviceInfo::id, "cpu"), Field(&DeviceInfo::error, ""))));
}

TEST(Tensors, EveryDTypeSurvivesBothFileFormats) {
  const std::array<uint8_t, 16> bytes = {1, 0, 1, 1, 0, 0, 1, 0, 0, 1, 1, 0, 1, 0, 1, 1};
  for (const DLDataType dtype :
       {kBool, DTypeOf<int8_t>(), DTypeOf<int16_t>(), DTypeOf<int32_t>(), DTypeOf<int64_t>(),
        DTypeOf<uint8_t>(), DTypeOf<uint16_t>(), DTypeOf<uint32_t>(), DTypeOf<uint64_t>(), kFloat16,
        kBFloat16, DTypeOf<float>(), DTypeOf<double>()}) {
    for (const std::string& path : {TempPath("t.npy"), TempPath("t.pb")}) {
      Save(View(bytes.data(), dtype, {2, 1}), path);
      const Tensor tensor = Tensor::Load(path);
      std::remove(path.c_str());
      EXPECT_TRUE(SameDType(tensor.dtype(), dtype));
      EXPECT_TRUE(std::ranges::equal(tensor.shape(), std::array{2, 1}));
      EXPECT_EQ(std::memcmp(tensor.data(), bytes.data(), dtype.bits / 4), 0);
    }
  }
}

TEST(Tensors, CopyFollowsStridesAndOffsets) {
  const std::array<float, 5> elements = {0, 1, 2, 3, 4};
  const std::array<int64_t, 2> shape = {2, 2};
  std::array<int64_t, 2> strides = {1, 2};
  DLTensor transposed = View(elements.data(), shape);
  transposed.strides = strides.data();
  transposed.byte_offset = sizeof(float);

  const Tensor copy = Tensor::Allocate(kFloat, shape);
  Copy(transposed, copy);
  EXPECT_THAT(Floats(copy), ElementsAre(1, 3, 2, 4));
  const DLTensor& dense = copy;
  EXPECT_THAT(std::vector(dense.strides, dense.strides + 2), ElementsAre(2, 1));
  EXPECT_THAT([&] { copy.elements<int32_t>(); }, Fails(SUBJIT_INVALID_ARGUMENT, "dtype"));
}

}  // namespace
}  // namespace subjit
