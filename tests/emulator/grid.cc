#include "tests/emulator/grid.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstdio>
#include <memory>
#include <numeric>
#include <random>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/emulator/allocation.h"
#include "tests/emulator/fiber.h"

namespace subjit::emulator {
namespace {

// Why a thread is not running.
struct Stop {
  enum class Kind : uint8_t { kBarrier, kShuffle, kExchange, kEnd, kFault };
  Kind kind;
  int line = 0;
  bool operator==(const Stop&) const = default;
};

struct Thread {
  Continuation continuation;
  Stop stop;
  int from_lane;  // These three are a shuffle's or an exchange's.
  uint64_t sent;
  uint64_t received;
};

Index Unflatten(unsigned flat, Index extents) {
  return {flat % extents.x, flat / extents.x % extents.y, flat / extents.x / extents.y};
}

std::vector<unsigned> Iota(unsigned count) {
  std::vector<unsigned> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

class Scheduler {
 public:
  explicit Scheduler(const Grid& grid)
      : grid_(grid),
        registers_(*grid.registers),
        wave_size_(registers_.wave_size),
        random_(grid.seed),
        threads_(grid.threads.count()),
        waves_(Iota((threads_.size() + wave_size_ - 1) / wave_size_)),
        lanes_(Iota(wave_size_)),
        shared_(Allocation::Make(0, std::max(grid.shared_bytes, 1U))) {
    active = this;
    registers_.dynamic_shared = reinterpret_cast<char*>(shared_->Translate(shared_->address()));
    registers_.block_size = grid.threads;
    registers_.grid_size = grid.blocks;
    registers_.barrier = [](int line) { active->Yield({Stop::Kind::kBarrier, line}); };
    registers_.shuffle = [](int value, int from_lane, int line) {
      return static_cast<int>(active->Trade({Stop::Kind::kShuffle, line}, value, from_lane));
    };
    registers_.exchange = [](unsigned long long value, int from_lane,
                             int line) -> unsigned long long {
      return active->Trade({Stop::Kind::kExchange, line}, value, from_lane);
    };
    registers_.fault = Fault;
    registers_.fail_assertion = [](const char* message, const char* where) {
      active->assertion_ = {message, where};
      Fault(kFailedAssertion, 0);
    };

    // The handler does not return, so the signal must not be blocked while it runs.
    struct sigaction action = {};
    action.sa_handler = OnBadAccess;
    action.sa_flags = SA_NODEFER;
    sigaction(SIGSEGV, &action, &host_action_);
  }

  ~Scheduler() { sigaction(SIGSEGV, &host_action_, nullptr); }

  std::optional<std::string> Run() {
    std::vector<unsigned> blocks = Iota(grid_.blocks.count());
    std::ranges::shuffle(blocks, random_);
    for (const unsigned block : blocks) {
      if (RunBlock(block)) continue;
      if (const auto [message, where] = assertion_; message != nullptr) {
        std::fprintf(stderr, "%s: Assertion `%s` failed.\n", where, message);
      }
      return absl::StrCat("block ", block, ": ", failure_);
    }
    if (shared_->WasOverrun()) return "a write out of bounds of shared memory";
    return std::nullopt;
  }

 private:
  bool RunBlock(unsigned block) {
    registers_.block = Unflatten(block, grid_.blocks);
    std::fill(registers_.shared_begin, registers_.shared_end, kPoison);
    std::fill_n(registers_.dynamic_shared, grid_.shared_bytes, kPoison);
    for (unsigned i = 0; i < threads_.size(); ++i) threads_[i].continuation = StartFiber(i, Main);
    do {
      std::ranges::shuffle(waves_, random_);
      for (const unsigned wave : waves_) {
        if (!RunWave(wave * wave_size_)) return false;
      }
      if (!Converged(threads_)) return false;
    } while (threads_[0].stop.kind != Stop::Kind::kEnd);
    return true;
  }

  // Runs the wave that starts with thread `first` to a barrier or to its end.
  bool RunWave(unsigned first) {
    const std::span<Thread> wave(&threads_[first],
                                 std::min<size_t>(wave_size_, threads_.size() - first));
    constexpr uint64_t kAllLanes = ~uint64_t{0};
    for (uint64_t ready = kAllLanes;;) {
      std::ranges::shuffle(lanes_, random_);
      for (const unsigned lane : lanes_) {
        if (lane < wave.size() && (ready >> lane & 1) != 0 && !Resume(first + lane)) return false;
      }
      ready = Exchange(wave);
      if (ready != 0) continue;
      ready = kAllLanes;
      if (!Converged(wave)) return false;
      if (wave[0].stop.kind != Stop::Kind::kShuffle) return true;
      for (Thread& thread : wave) {
        if (thread.from_lane < 0 || thread.from_lane >= std::ssize(wave)) {
          failure_ = absl::StrCat(Describe(thread), " from lane ", thread.from_lane,
                                  ", but its wave has ", wave.size());
          return false;
        }
        thread.received = wave[thread.from_lane].sent;
      }
    }
  }

  // Completes the exchange of the lowest line, if any lane waits at one, and returns its lanes.
  static uint64_t Exchange(std::span<Thread> wave) {
    Stop first = {Stop::Kind::kExchange, INT_MAX};
    for (const Thread& thread : wave) {
      if (thread.stop.kind == first.kind) first.line = std::min(first.line, thread.stop.line);
    }
    uint64_t lanes = 0;
    uint64_t votes = 0;
    for (size_t lane = 0; lane < wave.size(); ++lane) {
      if (wave[lane].stop != first) continue;
      lanes |= uint64_t{1} << lane;
      votes |= uint64_t{wave[lane].sent != 0} << lane;
    }
    for (Thread& thread : wave) {
      if (thread.stop != first) continue;
      const int from = thread.from_lane;
      thread.received = from == kBallot            ? votes
                        : (lanes >> from & 1) != 0 ? wave[from].sent
                                                   : ~uint64_t{0};
    }
    return lanes;
  }

  bool Resume(unsigned index) {
    current_ = index;
    registers_.thread = Unflatten(index, grid_.threads);
    registers_.lane = static_cast<int>(index % wave_size_);
    SwitchFiber(&scheduler_, threads_[index].continuation);
    if (threads_[index].stop.kind != Stop::Kind::kFault) return true;
    failure_ = Describe(threads_[index]);
    return false;
  }

  bool Converged(std::span<const Thread> group) {
    for (const Thread& thread : group) {
      if (thread.stop == group[0].stop) continue;
      failure_ = absl::StrCat("threads diverge: ", Describe(group[0]), ", but ", Describe(thread));
      return false;
    }
    return true;
  }

  std::string Describe(const Thread& thread) const {
    const std::string who = absl::StrCat("thread ", &thread - threads_.data());
    const std::string where = thread.stop.line ? absl::StrCat(" on line ", thread.stop.line) : "";
    switch (thread.stop.kind) {
      case Stop::Kind::kBarrier:
        return absl::StrCat(who, " waits at the barrier", where);
      case Stop::Kind::kShuffle:
      case Stop::Kind::kExchange:
        return absl::StrCat(who, " shuffles", where);
      case Stop::Kind::kFault:
        return absl::StrCat(who, " met ", fault_, where);
      case Stop::Kind::kEnd:
        break;
    }
    return absl::StrCat(who, " has returned");
  }

  // The rest runs on the threads' fibers.

  Thread& current() { return threads_[current_]; }

  void Yield(Stop stop) {
    current().stop = stop;
    SwitchFiber(&current().continuation, scheduler_);
  }

  static void Main() {
    active->grid_.entry->run(active->grid_.arguments.data());
    active->Yield({Stop::Kind::kEnd});
  }

  uint64_t Trade(Stop stop, uint64_t value, int from_lane) {
    Thread& thread = current();
    thread.sent = value;
    thread.from_lane = from_lane;
    Yield(stop);
    return thread.received;
  }

  static void Fault(const char* what, int line) {
    active->fault_ = what;
    active->Yield({Stop::Kind::kFault, line});
  }

  // Another host thread's crash happens again on return, and then meets the host's own handler.
  static void OnBadAccess(int /*signal*/) {
    if (gettid() == active->host_thread_) Fault("an access out of bounds", 0);
    sigaction(SIGSEGV, &active->host_action_, nullptr);
  }

  static inline Scheduler* active = nullptr;

  const Grid& grid_;
  Registers& registers_;
  const unsigned wave_size_;
  std::mt19937 random_;
  std::vector<Thread> threads_;
  std::vector<unsigned> waves_;
  std::vector<unsigned> lanes_;
  std::unique_ptr<Allocation> shared_;

  const pid_t host_thread_ = gettid();
  struct sigaction host_action_ = {};
  Continuation scheduler_ = nullptr;
  unsigned current_ = 0;
  const char* fault_ = "";
  std::pair<const char*, const char*> assertion_;
  std::string failure_;
};

}  // namespace

std::optional<std::string> RunGrid(const Grid& grid) { return Scheduler(grid).Run(); }

}  // namespace subjit::emulator
