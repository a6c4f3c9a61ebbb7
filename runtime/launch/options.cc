#include "runtime/launch/options.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cache/program_cache.h"
#include "compiler/transforms/shard/sharding.h"
#include "runtime/device/cpu/thread_pool.h"
#include "runtime/device/registry/devices.h"
#include "support/status.h"

namespace subjit {
namespace {

// A parser's error says only what it expects. SetOption adds the rest.

absl::Status ParseDevice(std::string_view text, Options& options) {
  const size_t colon = text.find(':');
  const std::string_view name = text.substr(0, colon);
  int index = 0;
  const bool index_ok =
      colon == std::string_view::npos ||
      (absl::SimpleAtoi(std::string(text.substr(colon + 1)), &index) && index >= 0);
  for (const Platform platform : {Platform::kCpu, Platform::kCuda, Platform::kHip}) {
    const bool reference = platform == Platform::kCpu && name == "reference";
    if ((name == Name(platform) || reference) && index_ok &&
        (index == 0 || platform != Platform::kCpu)) {
      options.device = {platform, index};
      options.reference = reference;
      return absl::OkStatus();
    }
  }
  return InvalidArgument("cpu, cuda, hip or reference, or a GPU with its index such as cuda:1");
}

absl::Status ParseCompileMode(std::string_view text, Options& options) {
  constexpr auto kNames = std::to_array<std::string_view>({"blocking", "background", "never"});
  const auto* const name = std::ranges::find(kNames, text);
  if (name == kNames.end()) return InvalidArgument("blocking, background or never");
  options.compile_mode = static_cast<CompileMode>(name - kNames.begin());
  return absl::OkStatus();
}

template <std::string Options::* kField>
absl::Status ParseText(std::string_view text, Options& options) {
  options.*kField = text;
  return absl::OkStatus();
}

template <bool Options::* kField>
absl::Status ParseSwitch(std::string_view text, Options& options) {
  const std::string word = absl::AsciiStrToLower(std::string(text));
  bool value = word == "on";
  if (!value && word != "off" && !absl::SimpleAtob(word, &value)) {
    return InvalidArgument("true or false");
  }
  options.*kField = value;
  return absl::OkStatus();
}

template <int Options::* kField, int kLeast, int kMost>
absl::Status ParseInteger(std::string_view text, Options& options) {
  int value = 0;
  if (!absl::SimpleAtoi(std::string(text), &value) || value < kLeast || value > kMost) {
    return InvalidArgument("an integer from ", kLeast, " to ", kMost);
  }
  options.*kField = value;
  return absl::OkStatus();
}

template <int64_t Options::* kField>
absl::Status ParseBytes(std::string_view text, Options& options) {
  int shift = 0;
  const size_t unit = text.empty() ? text.npos : std::string_view("KMG").find(text.back());
  if (unit != text.npos) {
    shift = 10 * static_cast<int>(unit + 1);
    text.remove_suffix(1);
  }
  int64_t count = 0;
  if (!absl::SimpleAtoi(std::string(text), &count) || count < 0 || count > INT64_MAX >> shift) {
    return InvalidArgument("a number of bytes, which may end in K, M or G");
  }
  options.*kField = count << shift;
  return absl::OkStatus();
}

template <std::vector<std::string> Options::* kField>
absl::Status ParseList(std::string_view text, Options& options) {
  options.*kField =
      absl::StrSplit(std::string(text), absl::ByAnyChar(", "), absl::SkipWhitespace());
  return absl::OkStatus();
}

absl::Status ParseShard(std::string_view text, Options& options) {
  std::vector<std::pair<std::string, int>> rules;
  for (const absl::string_view rule :
       absl::StrSplit(std::string(text), ',', absl::SkipWhitespace())) {
    const size_t equals = rule.rfind('=');
    int axis = 0;
    if (equals == rule.npos || !absl::SimpleAtoi(rule.substr(equals + 1), &axis))
      return InvalidArgument("names with their axes, such as w1=1,w2=0");
    rules.emplace_back(absl::StripAsciiWhitespace(rule.substr(0, equals)), axis);
  }
  options.shard = std::move(rules);
  return absl::OkStatus();
}

constexpr auto kOptions = std::to_array<OptionInfo>({
    {"device", "DEVICE",
     "Where to run: cpu (the default), cuda, hip or reference. A GPU may take an index: cuda:1.",
     ParseDevice},
    {"arch", "ARCH",
     "What to compile for, such as x86-64-v3, sm_90 or gfx942. The default is the device's own.",
     ParseText<&Options::arch>},
    {"threads", "N", "CPU threads. The default, 0, is one per CPU that the process may use.",
     ParseInteger<&Options::threads, 0, kMaxThreads>},
    {"cache_dir", "DIR",
     "The cache's folder. The default is $XDG_CACHE_HOME/subjit, else ~/.cache/subjit.",
     ParseText<&Options::cache_dir>},
    {"disk_cache", "BOOL", "Keep compiled code on disk for later processes. On by default.",
     ParseSwitch<&Options::disk_cache>},
    {"trust_cache_dir", "BOOL",
     "Load code from a cache folder or bundle that other users can write to. Off by default.",
     ParseSwitch<&Options::trust_cache_dir>},
    {"memory_cache_bytes", "BYTES",
     "The most that cached programs and code take in memory. The default is 512M.",
     ParseBytes<&Options::memory_cache_bytes>},
    {"disk_cache_bytes", "BYTES",
     "About the most that the cache's folder takes. The default is 1G.",
     ParseBytes<&Options::disk_cache_bytes>},
    {"bundle", "FILE", "A bundle to take compiled code from. None by default.",
     ParseText<&Options::bundle>},
    {"compile_mode", "MODE",
     "What a cache miss does: blocking (the default), background, or never, which makes it an "
     "error.",
     ParseCompileMode},
    {"map_weights", "BOOL",
     "Map a model's files instead of reading them. That takes less memory, but they must not be "
     "written to while it is in use. Off by default.",
     ParseSwitch<&Options::map_weights>},
    {"bake_shapes", "BOOL",
     "Specialize kernels to dynamic dimensions too, so each new shape compiles. Off by default.",
     ParseSwitch<&Options::bake_shapes>},
    {"candidate", "N",
     "Give each kernel the Nth of its candidate schedules, counting round. The default, 0, is the "
     "best guess.",
     ParseInteger<&Options::candidate, 0, INT32_MAX>},
    {"vendor_libs", "BOOL",
     "Use cuBLASLt and cuDNN where they are present and faster. On by default.",
     ParseSwitch<&Options::vendor_libs>},
    {"vendor_convolution", "BOOL", "The same for cuDNN alone. On by default.",
     ParseSwitch<&Options::vendor_convolution>},
    {"deny_ops", "A,B", "Op types to leave to the host. None by default.",
     ParseList<&Options::deny_ops>},
    {"allow_ops", "A,B", "The only op types to compile. By default, all that subjit supports.",
     ParseList<&Options::allow_ops>},
    {"min_cluster_size", "N", "Leave smaller clusters of nodes to the host. The default is 1.",
     ParseInteger<&Options::min_cluster_size, 1, INT32_MAX>},
    {"allow_unsupported", "BOOL",
     "Accept a model with unsupported ops, to explain it. It cannot be run. Off by default.",
     ParseSwitch<&Options::allow_unsupported>},
    {"shard", "NAME=AXIS",
     "Inputs, weights and outputs to split between the ranks, with commas between them. * in a "
     "name "
     "stands for any text. None by default.",
     ParseShard},
    {"ranks", "N", "Plan for this many ranks with no cluster, to explain or to warm.",
     ParseInteger<&Options::ranks, 0, shard::kMostRanks>},
    {"rank", "N", "Which of those to plan for. The default is 0.",
     ParseInteger<&Options::rank, 0, shard::kMostRanks - 1>},
    {"nccl", "BOOL", "Under MPI, move a GPU's tensors with NCCL or RCCL. On by default.",
     ParseSwitch<&Options::nccl>},
    {"rank_timeout", "SECONDS", "How long to wait for another rank. The default is 1800.",
     ParseInteger<&Options::rank_timeout, 1, INT32_MAX>},
});

std::string Quote(std::string_view text) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(std::string(text)), "\"");
}

absl::Status Parse(const OptionInfo& option, const std::string& where, std::string_view text,
                   Options& options) {
  const absl::Status status = option.parse(text, options);
  if (status.ok()) return status;
  return InvalidArgument(where, " is ", Quote(text), "; expected ", status.message());
}

}  // namespace

std::span<const OptionInfo> OptionTable() { return kOptions; }

absl::Status SetOption(Options& options, std::string_view name, std::string_view text) {
  std::vector<std::string> names;
  for (const OptionInfo& option : kOptions) {
    if (name == option.name) {
      return Parse(option, absl::StrCat("option ", option.name), text, options);
    }
    names.emplace_back(option.name);
  }
  return InvalidArgument("unknown option ", Quote(name), "; the options are ",
                         absl::StrJoin(names, ", "));
}

absl::StatusOr<Options> OptionsFromEnvironment() {
  Options options;
  for (const OptionInfo& option : kOptions) {
    const std::string variable = "SUBJIT_" + absl::AsciiStrToUpper(option.name);
    const char* const text = std::getenv(variable.c_str());
    if (text == nullptr || *text == '\0') continue;
    SUBJIT_RETURN_IF_ERROR(Parse(option, "the environment variable " + variable, text, options));
  }
  return options;
}

absl::StatusOr<Target> TargetOf(const Options& options) {
  if (!options.arch.empty()) return ParseTarget(options.device.platform, options.arch);
  SUBJIT_ASSIGN_OR_RETURN(const Device* const device, OpenDevice(options.device));
  return device->target();
}

std::string CacheFolderOf(const Options& options) {
  if (!options.disk_cache) return "";
  return options.cache_dir.empty() ? DefaultCacheFolder() : options.cache_dir;
}

absl::StatusOr<std::shared_ptr<ProgramCache>> CacheOf(const Options& options) {
  return ProgramCache::Shared({.folder = CacheFolderOf(options),
                               .bundle = options.bundle,
                               .trust_others = options.trust_cache_dir,
                               .memory_bytes = options.memory_cache_bytes,
                               .disk_bytes = options.disk_cache_bytes});
}

}  // namespace subjit
