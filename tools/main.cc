// The subjit command: its flags and exit statuses. docs/cli.md is the manual.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <limits>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

#include "subjit/subjit.hpp"
#include "tools/cache.h"
#include "tools/commands.h"
#include "tools/compare/compare.h"
#include "tools/console.h"
#include "tools/hipify.h"
#include "tools/input_files.h"
#include "tools/inputs.h"
#include "tools/request.h"
#include "tools/shape_sets.h"
#include "tools/warm.h"

namespace subjit::tools {
namespace {

constexpr int kRefused = 1;
constexpr int kWrongUsage = 2;

using Command = void (*)(const Request&);

// Leaves out each flag's variable, which the footer gives the rule for.
class HelpFormatter final : public CLI::Formatter {
 public:
  HelpFormatter() { column_width(kFlagColumnWidth); }

  std::string make_option_name(const CLI::Option* option, bool is_positional) const override {
    if (option->get_fnames().empty()) return Formatter::make_option_name(option, is_positional);
    return "--[no-]" + option->get_lnames().front();
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    return " " + option->get_type_name();
  }

 private:
  static constexpr size_t kFlagColumnWidth = 30;
};

std::string VariableFor(const CLI::Option& flag) {
  std::string name = "SUBJIT_" + flag.get_lnames().front();
  for (char& c : name) c = c == '-' ? '_' : static_cast<char>(std::toupper(c));
  return name;
}

CLI::Option* WithVariable(CLI::Option* flag) { return flag->envname(VariableFor(*flag)); }

template <typename T>
CLI::Option* AddValue(CLI::App& app, const std::string& flag, const std::string& value_name,
                      T& value, const std::string& help) {
  return WithVariable(app.add_option(flag, value, help))->type_name(value_name);
}

// A flag that may be repeated. Its variable holds one value per line.
CLI::Option* AddList(CLI::App& app, const std::string& flag, const std::string& value_name,
                     std::vector<std::string>& values, const std::string& help) {
  CLI::Option* option = AddValue(app, flag, value_name, values, help)->allow_extra_args(false);
  if (std::getenv(option->get_envname().c_str()) != nullptr) option->delimiter('\n');
  return option;
}

CLI::Validator Expect(const std::string& what, bool (*accepts)(const std::string&)) {
  return {[=](const std::string& text) {
            return accepts(text) ? "" : "expected " + what + ", but got " + Quote(text);
          },
          ""};
}

bool IsNonNegative(const std::string& text) {
  double number = 0;
  return std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc() &&
         number >= 0 && std::isfinite(number);
}

// The library reads the variables of its own options.
void AddLibraryOptions(CLI::App& app, Request& request, const std::set<std::string>& only = {}) {
  for (const OptionInfo& info : ListOptions()) {
    if (!only.empty() && !only.contains(info.name)) continue;
    std::string flag = "--" + info.name;
    std::replace(flag.begin(), flag.end(), '_', '-');
    const auto set = [&request, name = info.name](const std::string& value) {
      request.options[name] = value;
    };
    CLI::Option* option = info.value_name == "BOOL"
                              ? app.add_flag(flag + ",!--no" + flag.substr(1), info.help)->each(set)
                              : app.add_option_function<std::string>(flag, set, info.help)
                                    ->type_name(info.value_name);
    option->group("Library options");
  }
}

CLI::App& AddCommand(CLI::App& app, const std::string& name, const std::string& help,
                     Command command, Command& chosen) {
  // With any other kind of callback, CLI11 would also apply the variables of commands not chosen.
  return *app.add_subcommand(name, help)->parse_complete_callback([command, &chosen] {
    chosen = command;
  });
}

// The flags of every command that takes models.
void AddInputFlags(CLI::App& app, Request& request, const std::string& shape_help,
                   const CLI::Validator& shape_check) {
  AddList(app, "--input", "NAME=FILE", request.inputs.files,
          "An input's .npy or .pb file, or FILE.npz alone for several. An input with none gets "
          "random data")
      ->check(Expect("NAME=FILE or FILE.npz", IsInputFlag));
  AddList(app, "--shape", "NAME=1x128", request.inputs.shapes, shape_help)->check(shape_check);
  AddValue(app, "--seed", "N", request.inputs.seed, "The seed of random inputs (default 0)");
  AddValue(app, "--stats", "FILE", request.stats_file, "Write counters to this file as JSON");
  WithVariable(app.add_flag("--verbose", request.verbose, "Say why each cache miss happened"));
  AddLibraryOptions(app, request);
  app.get_option("--shard")->join(',');
}

void AddModelFlags(CLI::App& app, Request& request) {
  app.add_option("MODEL", request.models, "An ONNX file")
      ->required()
      ->type_name("")
      ->expected(1)
      ->allow_extra_args(false)
      ->multi_option_policy();
  AddInputFlags(app, request,
                "The shape of an input, or the size of a named dimension (sequence=128)",
                Expect("an input's shape (ids=1x128) or a dimension's size (sequence=128)",
                       IsShapeAssignment));
}

void AddWarmFlags(CLI::App& app, Request& request) {
  app.add_option("MODEL", request.models, "ONNX files")->type_name("");
  AddInputFlags(
      app, request,
      "Shapes of an input or sizes of a named dimension. A size may be a list or a range: "
      "ids=1,4x1..512, sequence=16..512:16",
      Expect("shapes (ids=1,4x1..512) or sizes (sequence=16..512:16)", IsShapeSet));
  AddList(app, "--from", "PATH", request.warm_sources,
          "A bundle or a cache folder, whose programs to compile again");
  WithVariable(app.add_flag("--tune", request.tune,
                            "Time other schedules on the device, and store the fastest"));
  AddValue(app, "--tune-seconds", "X", request.tune_seconds,
           "About the longest to tune each model for (default 20)")
      ->check(Expect("a number from 0 up", IsNonNegative));
  app.get_option("--arch")->join(',')->description(
      "The targets to compile for, such as sm_90,gfx942");
  app.get_option("--bundle")->description("Write this bundle, in place of the cache folder");
}

void AddCacheCommands(CLI::App& app, Request& request, Command& chosen) {
  app.require_subcommand(1);
  const auto add = [&](const std::string& name, const std::string& help, Command command) {
    AddLibraryOptions(AddCommand(app, name, help, command, chosen), request,
                      {"cache_dir", "disk_cache_bytes"});
  };
  add("list", "Show its programs and its size", ShowCache);
  add("verify", "Check every entry, and fail if one is damaged", VerifyCache);
  add("prune", "Remove the least recently used entries, down to --disk-cache-bytes", PruneCache);
  add("clear", "Remove every entry", ClearCache);
}

void AddCompareFlags(CLI::App& app, Request& request) {
  constexpr int kMostNewShapes = 1000;
  app.remove_option(app.get_option("--stats"));
  app.remove_option(app.get_option("--verbose"));
  WithVariable(app.add_flag("--json", request.prints_json, "Print the report as JSON"));
  AddValue(app, "--tolerance", "X", request.tolerance,
           "The relative L2 error to accept (default: by precision, 1e-4 for float32)")
      ->check(Expect("a number from 0 up", IsNonNegative));
  AddValue(app, "--seconds", "X", request.seconds, "How long to time each engine for (default 1)")
      ->check(Expect("a number from 0 up", IsNonNegative));
  AddValue(app, "--runs", "N", request.runs, "Time this many runs instead")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""));
  AddValue(app, "--new-shapes", "N", request.new_shapes, "How many new shapes to try (default 8)")
      ->check(CLI::Range(0, kMostNewShapes).description(""));
  AddValue(app, "--python", "PROGRAM", request.python,
           "A Python that has the packages subjit and onnxruntime");
}

void AddRunFlags(CLI::App& app, Request& request) {
  AddValue(app, "--output-dir", "DIR", request.output_dir,
           "Write DIR/output_<i>.<format>, in the model's order of outputs");
  AddValue(app, "--output-format", "npy|pb", request.output_format,
           "The files' format (default npy)")
      ->check(CLI::IsMember({"npy", "pb"}).description(""));
  WithVariable(app.add_flag("--verify", request.verify,
                            "Fail unless the outputs match the reference evaluator's"));
  AddValue(app, "--tolerance", "X", request.tolerance,
           "The relative L2 error that --verify accepts (default: by precision, 1e-4 for float32)")
      ->check(Expect("a number from 0 up", IsNonNegative));
}

void AddBenchFlags(CLI::App& app, Request& request) {
  AddValue(app, "--seconds", "X", request.seconds, "How long to measure for (default 1)")
      ->check(Expect("a number from 0 up", IsNonNegative));
  AddValue(app, "--runs", "N", request.runs, "Measure this many runs instead")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""));
  WithVariable(
      app.add_flag("--profile", request.profile, "Show the time by kernel and by op type"));
  AddValue(app, "--trace", "FILE", request.trace_file, "Write a run's kernels as a Chrome trace");
}

void AddExplainFlags(CLI::App& app, Request& request) {
  WithVariable(app.add_flag("--ir", request.show_ir, "Show each kernel's IR"));
  WithVariable(app.add_flag("--code", request.show_code, "Show the LLVM IR or GPU source"));
  WithVariable(app.add_flag("--asm", request.show_asm, "Show the machine code and its resources"));
  WithVariable(app.add_flag("--times", request.show_times, "Show how long each pass takes"));
  AddValue(app, "--dump-after", "PASS", request.dump_after,
           "Show the whole IR after this pass, or all");
  AddValue(app, "--save", "FILE", request.save_file, "Save the partitioned model as ONNX");
  AddValue(app, "--svg", "FILE", request.svg_file, "Draw the partition and its kernels");
}

void DefineCommands(CLI::App& app, Request& request, Command& chosen) {
  app.set_version_flag("--version", std::string("subjit ") + subjit_version());
  app.footer(
      "Each option can also be set by a variable: --cache-dir by SUBJIT_CACHE_DIR, and so on.\n"
      "Exit status: 0, 1 for a refused model or input, or 2 for wrong usage.");
  app.option_defaults()->take_last();
  app.require_subcommand(0, 1);
  app.formatter(std::make_shared<HelpFormatter>());

  CLI::App& compare = AddCommand(app, "compare", "Check and time a model beside ONNX Runtime",
                                 CompareEngines, chosen);
  AddModelFlags(compare, request);
  AddCompareFlags(compare, request);

  CLI::App& run = AddCommand(app, "run", "Run a model once", RunModel, chosen);
  AddModelFlags(run, request);
  AddRunFlags(run, request);

  CLI::App& bench = AddCommand(app, "bench", "Time a model", BenchModel, chosen);
  AddModelFlags(bench, request);
  AddBenchFlags(bench, request);

  CLI::App& explain =
      AddCommand(app, "explain", "Show a model's partitions and kernels", ExplainModel, chosen);
  AddModelFlags(explain, request);
  AddExplainFlags(explain, request);

  AddWarmFlags(AddCommand(app, "warm", "Compile models into the cache or a bundle", Warm, chosen),
               request);
  AddCacheCommands(*app.add_subcommand("cache", "Look after the cache folder"), request, chosen);

  CLI::App& hipify = AddCommand(app, "hipify", "Translate CUDA kernels to HIP", Hipify, chosen);
  hipify.add_option("FILE", request.kernel_files, "Source files")
      ->required()
      ->type_name("")
      ->take_all();
  AddValue(hipify, "--output-dir", "DIR", request.output_dir,
           "Write each translation that has changed here, with .hip for .cu, and show none");

  AddCommand(app, "devices", "List the usable devices, and why others are not", ShowDevices,
             chosen);

  CLI::App& selftest =
      AddCommand(app, "selftest", "Check a device against the reference", SelfTest, chosen);
  WithVariable(selftest.add_flag("--bench", request.times_kernels,
                                 "Also time large kernels, against the card's peak"));
  AddLibraryOptions(selftest, request);
}

int WrongUsage(const CLI::App& app, const std::string& message) {
  const std::vector<CLI::App*> commands = app.get_subcommands();
  const std::string command = commands.empty() ? "" : commands.front()->get_name() + " ";
  Report("error", message + "\nTry 'subjit " + command + "--help'.");
  return kWrongUsage;
}

int Main(int argc, char** argv) {
  CLI::App app("Compiles ONNX models just in time, for CPUs and GPUs.", "subjit");
  Request request;
  Command command = nullptr;
  DefineCommands(app, request, command);
  try {
    app.parse(argc, argv);
    if (command == Warm && request.models.empty() && request.warm_sources.empty()) {
      throw CLI::RequiredError("MODEL or --from");
    }
    if (request.tune && request.models.empty())
      throw CLI::ValidationError("--tune needs a MODEL, since a bundle has no weights to run on");
    Graph().Partition(MakeOptions(request));  // Partitioning is what checks the names of ops.
  } catch (const CLI::Success& answered) {
    return app.exit(answered);
  } catch (const std::runtime_error& error) {
    return WrongUsage(app, error.what());
  }
  if (command == nullptr) {
    std::fputs(app.help().c_str(), stderr);
    return kWrongUsage;
  }
  if (request.verbose) BeVerbose();
  command(request);
  FlushOutput();
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace subjit::tools

int main(int argc, char** argv) {
  try {
    return subjit::tools::Main(argc, argv);
  } catch (const std::exception& error) {
    subjit::tools::Report("error", error.what());
    return subjit::tools::kRefused;
  }
}
