// An op's constant arguments, and the executables and programs that it last used with them.
//
// This is all that a hit consults: a short list, compared word for word under a lock. A call
// with new sizes goes on to a second list, of programs, and tries their guards.
// Whatever it drops is destroyed outside that lock, since a host's deleter may take locks of its
// own.

#ifndef SUBJIT_RUNTIME_LAUNCH_BINDINGS_H_
#define SUBJIT_RUNTIME_LAUNCH_BINDINGS_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/launch/constants.h"
#include "runtime/launch/executable.h"
#include "runtime/launch/ready_program.h"
#include "runtime/launch/signatures.h"
#include "runtime/launch/weight.h"
#include "support/fork.h"

namespace subjit {

class Bindings {
 public:
  // How many kinds of call an op keeps ready. Others are a cache lookup away.
  static constexpr int kMaxRecent = 64;

  explicit Bindings(int input_count) : weights_(input_count) {}

  Weights weights() const;
  void Bind(int input, OwnedTensor tensor);

  // Drops all executables and programs, since the cache has better ones.
  void Forget() { Forget(-1, nullptr); }

  // Null on a miss.
  std::shared_ptr<const Executable> Find(std::span<const int64_t> key);

  // Does nothing unless `weights`, which the executable was made with, are still the bound ones.
  void Add(std::span<const int64_t> key, const Weights& weights,
           std::shared_ptr<const Executable> executable);

  // A program that serves the call, or null. It sets `values` to those of the program's formulas.
  std::shared_ptr<const ReadyProgram> FindProgram(const SizedCall& call,
                                                  std::vector<int64_t>& values);

  // The one that was made from `program` for this device, or null.
  std::shared_ptr<const ReadyProgram> FindProgram(const Program& program, const Device& device);

  // Notes that the cache gave this program for the call. If that was not planned for the call's
  // sizes, it is taken for others of the same magnitudes too. `weights` are as for Add.
  void AddProgram(SizedCall call, const Weights& weights,
                  std::shared_ptr<const ReadyProgram> program);

  // Like Add, for an executable of a program that FindProgram gave.
  void AddResized(std::span<const int64_t> key, const ReadyProgram& program,
                  std::shared_ptr<const Executable> executable);

 private:
  struct ProgramEntry {
    SizedCall call;
    std::shared_ptr<const ReadyProgram> program;
    bool is_planned = true;
  };

  struct Entry {
    std::vector<int64_t> key;
    std::shared_ptr<const Executable> executable;
  };

  // In the same step it binds the weight, unless that is null.
  void Forget(int input, std::shared_ptr<const Weight> weight);
  std::vector<Entry>::iterator Search(std::span<const int64_t> key);

  mutable ForkSafeMutex mutex_;
  Weights weights_;
  std::vector<Entry> recent_;           // The most recently used first.
  std::vector<ProgramEntry> programs_;  // Likewise.

  // Held from a rebinding to the next executable, so that what derives from the other weights is
  // not computed again.
  DerivedBuffers carried_;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_BINDINGS_H_
