// Every option of the library, and the one table that sets them by name.
//
//   SUBJIT_ASSIGN_OR_RETURN(Options options, OptionsFromEnvironment());
//   SUBJIT_RETURN_IF_ERROR(SetOption(options, "device", "cuda:1"));

#ifndef SUBJIT_RUNTIME_LAUNCH_OPTIONS_H_
#define SUBJIT_RUNTIME_LAUNCH_OPTIONS_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

class Communicator;
class ProgramCache;

// What a launch does when the cache has no program for a call.
enum class CompileMode : uint8_t {
  kBlocking,
  kBackground,  // LaunchOp::Poll does not wait for the compiler. A run does.
  kNever,       // The call fails.
};

struct Options {
  DeviceId device;
  bool reference = false;  // Interpret on the host instead of compiling. The "reference" device.
  std::string arch;        // Empty for the device's own.
  int threads = 0;         // 0 for one per CPU that the process may use.

  std::string cache_dir;  // Empty for $XDG_CACHE_HOME/subjit, else ~/.cache/subjit.
  bool disk_cache = true;
  bool trust_cache_dir = false;  // Load from the folder even if other users can write to it.
  int64_t memory_cache_bytes = int64_t{512} << 20;
  int64_t disk_cache_bytes = int64_t{1} << 30;
  std::string bundle;  // Empty for none.
  CompileMode compile_mode = CompileMode::kBlocking;

  bool map_weights = false;
  bool bake_shapes = false;
  int candidate = 0;
  bool vendor_libs = true;
  bool vendor_convolution = true;

  std::vector<std::string> deny_ops;
  std::vector<std::string> allow_ops;  // Empty allows all.
  int min_cluster_size = 1;
  bool allow_unsupported = false;  // A session with such ops can be explained, and not run.

  std::vector<std::pair<std::string, int>> shard;  // Patterns of names, with their axes.
  std::shared_ptr<Communicator> communicator;  // Null for that of the launcher, if there is one.
  bool nccl = true;
  int ranks = 0;  // With no communicator, how many to plan for. 0 for as many as there are.
  int rank = 0;
  int rank_timeout = 1800;  // In seconds.
};

// All strings are null-terminated, and live for ever.
struct OptionInfo {
  const char* name;        // "cache_dir". Its variable is SUBJIT_CACHE_DIR.
  const char* value_name;  // "DIR"; "BOOL" for a switch, which takes true, false, 1 or 0.
  const char* help;        // One sentence, with the default.
  absl::Status (*parse)(std::string_view text, Options& options);
};

std::span<const OptionInfo> OptionTable();

// An error names the option and what it takes, and leaves `options` as they were.
absl::Status SetOption(Options& options, std::string_view name, std::string_view text);

// The defaults, changed by each SUBJIT_<NAME> variable that is set and not empty.
absl::StatusOr<Options> OptionsFromEnvironment();

// What code is generated for under these options. It opens the device only if they name no arch.
absl::StatusOr<Target> TargetOf(const Options& options);

// Empty if there is none.
std::string CacheFolderOf(const Options& options);

// The cache that all ops with these cache options share. Fails if the bundle cannot be read.
absl::StatusOr<std::shared_ptr<ProgramCache>> CacheOf(const Options& options);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_OPTIONS_H_
