// Stands in for NCCL on the emulator. Ranks pass each other files, in a folder that the unique ID
// names. Each call waits for its stream, and is done when it returns.

#include <hip/hip_runtime_api.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"

namespace {

constexpr int kCudaError = 1;
constexpr int kInvalidArgument = 4;
constexpr int kInvalidUsage = 5;
constexpr int kUInt8 = 1;
constexpr int kFloat32 = 7;

using UniqueId = std::array<char, 128>;

int open_groups = 0;

struct Ranks {
  std::string Next(int from, int to, bool sends) {
    return absl::StrCat(folder, "/", from, "-", to, "-", counts[{sends ? to : from, sends}]++);
  }

  int Send(const void* data, size_t size, int peer, hipStream_t stream) {
    std::string bytes(size, 0);
    if (hipMemcpyDtoHAsync(bytes.data(), const_cast<void*>(data), size, stream) != hipSuccess ||
        hipStreamSynchronize(stream) != hipSuccess)
      return kCudaError;
    const std::string path = Next(own, peer, true);
    std::ofstream(path + ".part") << bytes;
    std::filesystem::rename(path + ".part", path);
    return 0;
  }

  std::string Take(int peer) {
    const std::string path = Next(peer, own, false);
    while (!std::filesystem::exists(path))
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    std::ifstream file(path);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  static int Store(void* data, size_t size, std::string bytes, hipStream_t stream) {
    if (bytes.size() != size) return kInvalidArgument;
    return hipMemcpyHtoDAsync(data, bytes.data(), size, stream) == hipSuccess &&
                   hipStreamSynchronize(stream) == hipSuccess
               ? 0
               : kCudaError;
  }

  int Reduce(const void* from, void* to, size_t length, int type, int root, hipStream_t stream) {
    if (type != kFloat32) return kInvalidArgument;
    const size_t size = length * sizeof(float);
    if (const int error = Send(from, size, root, stream); error != 0 || root != own) return error;
    std::string sum(size, 0);
    for (int peer = 0; peer < count; ++peer) {
      const std::string term = Take(peer);
      if (term.size() != size) return kInvalidArgument;
      for (size_t i = 0; i < length; ++i)
        reinterpret_cast<float*>(sum.data())[i] += reinterpret_cast<const float*>(term.data())[i];
    }
    return Store(to, size, std::move(sum), stream);
  }

  // Stops at the first error.
  int ForEach(const auto& step) const {
    int error = 0;
    for (int peer = 0; peer < count && error == 0; ++peer) error = step(peer);
    return error;
  }

  std::string folder;
  int own = 0;
  int count = 0;
  std::map<std::pair<int, bool>, int64_t> counts;
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int ncclGetUniqueId(UniqueId* id) {
  std::ranges::copy("nccl-XXXXXX", id->data());
  return mkdtemp(id->data()) != nullptr ? 0 : kInvalidUsage;
}

int ncclCommInitRank(void** comm, int count, UniqueId id, int rank) {
  *comm = new Ranks{id.data(), rank, count, {}};
  return std::filesystem::is_directory(id.data()) ? 0 : kInvalidArgument;
}

int ncclCommAbort(void* comm) {
  delete static_cast<Ranks*>(comm);
  return 0;
}

int ncclCommUserRank(void* comm, int* rank) {
  *rank = static_cast<Ranks*>(comm)->own;
  return 0;
}

int ncclCommCount(void* comm, int* count) {
  *count = static_cast<Ranks*>(comm)->count;
  return 0;
}

int ncclCommGetAsyncError(void* /*comm*/, int* error) { return *error = 0; }
const char* ncclGetErrorString(int /*error*/) { return "the mock refused a call"; }
int ncclGroupStart() { return open_groups++ == 0 ? 0 : kInvalidUsage; }
int ncclGroupEnd() { return --open_groups == 0 ? 0 : kInvalidUsage; }

int ncclReduce(const void* from, void* to, size_t length, int type, int /*op*/, int root,
               void* comm, hipStream_t stream) {
  return static_cast<Ranks*>(comm)->Reduce(from, to, length, type, root, stream);
}

int ncclAllReduce(const void* from, void* to, size_t length, int type, int op, void* comm,
                  hipStream_t stream) {
  return static_cast<Ranks*>(comm)->ForEach(
      [&](int root) { return ncclReduce(from, to, length, type, op, root, comm, stream); });
}

int ncclReduceScatter(const float* from, void* to, size_t length, int type, int op, void* comm,
                      hipStream_t stream) {
  return static_cast<Ranks*>(comm)->ForEach([&](int root) {
    return ncclReduce(from + root * length, to, length, type, op, root, comm, stream);
  });
}

int ncclAllGather(const void* from, char* to, size_t size, int type, void* comm,
                  hipStream_t stream) {
  if (type != kUInt8) return kInvalidArgument;
  Ranks& ranks = *static_cast<Ranks*>(comm);
  return ranks.ForEach([&](int peer) {
    const int error = ranks.Send(from, size, peer, stream);
    return error != 0 ? error : Ranks::Store(to + peer * size, size, ranks.Take(peer), stream);
  });
}

// Outside a group, two real ranks that both send first would wait for ever.
int ncclSend(const void* from, size_t size, int type, int peer, void* comm, hipStream_t stream) {
  if (open_groups == 0 || type != kUInt8) return kInvalidUsage;
  return static_cast<Ranks*>(comm)->Send(from, size, peer, stream);
}

int ncclRecv(void* to, size_t size, int type, int peer, void* comm, hipStream_t stream) {
  if (open_groups == 0 || type != kUInt8) return kInvalidUsage;
  return Ranks::Store(to, size, static_cast<Ranks*>(comm)->Take(peer), stream);
}
}
#pragma GCC visibility pop
