// What the emulator and the code that it compiles know of each other. Like the prelude, it includes
// nothing, to keep compiling quick.

#ifndef SUBJIT_TESTS_EMULATOR_ABI_H_
#define SUBJIT_TESTS_EMULATOR_ABI_H_

namespace subjit::emulator {

struct Index {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;

  unsigned long long count() const { return 1ULL * x * y * z; }
};

// In place of a lane to read: the result has a bit for each lane that takes part and sends no zero.
inline constexpr int kBallot = -1;

// What a thread sees of the machine. A module exports one as subjit_emulator_registers.
struct Registers {
  // Set by the module.
  int wave_size;
  char* shared_begin;
  char* shared_end;

  // Set by the emulator. `line` is the caller's place in the source.
  Index thread;
  Index block;
  Index block_size;
  Index grid_size;
  int lane;
  char* dynamic_shared;
  void (*barrier)(int line);
  int (*shuffle)(int value, int from_lane, int line);  // The whole wave must take part.
  unsigned long long (*exchange)(unsigned long long value, int from_lane, int line);
  void (*fault)(const char* what, int line);
  void (*fail_assertion)(const char* message, const char* where);
};

struct Argument {
  template <typename T>
  operator T() const {  // NOLINT(google-explicit-constructor): it becomes what the kernel takes.
    static_assert(sizeof(T) == sizeof(bits), "a kernel takes only pointers and int64s");
    return (T)bits;  // NOLINT(google-readability-casting)
  }

  unsigned long long bits;
};

// A module exports one for each kernel, under the kernel's name and "_entry".
struct Entry {
  void (*run)(const Argument* arguments);
  int pointer_count;
  int argument_count;
  unsigned max_threads;
};

}  // namespace subjit::emulator

#endif  // SUBJIT_TESTS_EMULATOR_ABI_H_
