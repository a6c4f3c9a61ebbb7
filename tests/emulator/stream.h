// Streams, events, and the work that they order. Machine guards them.

#ifndef SUBJIT_TESTS_EMULATOR_STREAM_H_
#define SUBJIT_TESTS_EMULATOR_STREAM_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/emulator/hip_headers.h"

namespace subjit::emulator {

struct Outcome {
  hipError_t code = hipSuccess;
  std::string reason;
  bool ok() const { return code == hipSuccess; }
};

template <typename... Parts>
Outcome Failure(hipError_t code, const Parts&... parts) {
  return {code, absl::StrCat(parts...)};
}

struct Work {
  std::function<Outcome()> run;
  std::vector<std::weak_ptr<const void>> needs;  // It fails if this memory or code has been freed.
};

// What a capture makes. A graph, its instances and their unfinished launches share it.
struct Recording {
  std::vector<Work> work;
  std::vector<std::shared_ptr<void>> user_objects;
};

struct Stream {
  // Runs work until `count` pieces have been done in the stream's life.
  void RunUntil(uint64_t count);
  void Drain() { RunUntil(queued()); }
  uint64_t queued() const { return done + work.size(); }

  int device = 0;
  uint64_t id = 0;
  bool is_blocking = true;  // Whether hardware would order it with the default stream.
  std::deque<Work> work;
  uint64_t done = 0;
  Outcome outcome;  // The first failure since the last wait.

  hipGraph_t graph = nullptr;  // The one that it is being captured into.
  bool is_invalidated = false;
};

// A place in a stream's work.
struct Event {
  hipStream_t handle = nullptr;
  std::shared_ptr<Stream> stream;  // Null until it is recorded.
  uint64_t position = 0;
};

}  // namespace subjit::emulator

#endif  // SUBJIT_TESTS_EMULATOR_STREAM_H_
