#include "tools/compare/engine.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "run_engine_source.h"
#include "support/parallel.h"
#include "tools/commands.h"
#include "tools/console.h"

namespace subjit::tools {
namespace {

constexpr char kOtherPython[] = "or name another Python with --python";

// A build of the Python package leaves a script beside the command, which can import that build.
std::string DefaultPython() {
  const std::filesystem::path script =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("subjit-python");
  return std::filesystem::exists(script) ? script.string() : "python3";
}

void WriteFile(const std::string& path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush))
    throw std::system_error(errno, std::generic_category(), "cannot write " + Quote(path));
}

// Returns the wait status. What the process prints goes to stderr.
int RunProcess(std::vector<std::string> words) {
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments.front(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw std::runtime_error("compare needs Python, but cannot start " + Quote(words.front()) +
                             ": " + std::strerror(error) + "; install it, " + kOtherPython);
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

[[noreturn]] void RefuseMissing(const Json& packages, const std::string& python) {
  std::string message;
  for (const Json& package : packages) {
    message += package == "onnxruntime"
                   ? "ONNX Runtime is not installed for " + Quote(python) +
                         "; run `pip install onnxruntime`, "
                   : "subjit's Python package is not installed for " + Quote(python) +
                         "; run `pip install .` in subjit's source folder, ";
    if (package != packages.back()) message += "and ";
  }
  throw std::runtime_error(message + kOtherPython);
}

}  // namespace

bool NumPyHas(DLDataType dtype) {
  return SameDType(dtype, kBool) || dtype.code == kDLInt || dtype.code == kDLUInt ||
         dtype.code == kDLFloat;
}

std::optional<Tensor> EngineRun::Output(const std::string& label, size_t position) const {
  const std::string path = folder + "/" + label + "_" + std::to_string(position) + ".npy";
  if (!std::filesystem::exists(path)) return std::nullopt;
  return Tensor::Load(path);
}

Engines::Engines(const Request& request, GraphView model, std::string folder)
    : python_(request.python.empty() ? DefaultPython() : request.python),
      model_path_(request.models.front()),
      folder_(std::move(folder)) {
  const std::string device = DeviceOf(request).empty() ? "cpu" : DeviceOf(request);
  const std::string given_threads = Setting(request, "threads", "SUBJIT_THREADS");
  int threads = given_threads.empty() ? 0 : std::stoi(given_threads);
  if (threads == 0) threads = AvailableCores();

  std::map<std::string, std::string> options = {{"cache_dir", folder_ + "/cache"},
                                                {"disk_cache", "true"},
                                                {"bundle", ""},
                                                {"compile_mode", "blocking"}};
  for (const auto& [name, value] : options) {
    if (request.options.contains(name))
      Note("the option " + name + " has no effect: compare starts from an empty cache of its own");
  }
  options.insert({{"device", device}, {"threads", std::to_string(threads)}});
  options.insert(request.options.begin(), request.options.end());

  std::vector<std::string> inputs;
  for (const ValueId id : model.inputs()) inputs.push_back(model.value(id).name);
  settings_ = {{"options", options}, {"device", device},     {"threads", threads},
               {"inputs", inputs},   {"runs", request.runs}, {"seconds", request.seconds}};
  WriteFile(folder_ + "/run_engine.py", kRunEngineSource);
}

Options Engines::options() const {
  Options options;
  for (const auto& option : settings_.at("options").items())
    options.Set(option.key(), option.value());
  return options;
}

std::string Engines::InputPath(int number, size_t position) const {
  return folder_ + "/input_" + std::to_string(number) + "_" + std::to_string(position) + ".npy";
}

int Engines::AddCase(std::span<const DLTensor> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) Save(inputs[i], InputPath(cases_, i));
  return cases_++;
}

std::vector<Tensor> Engines::LoadCase(int number) const {
  std::vector<Tensor> inputs(settings_.at("inputs").size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = Tensor::Load(InputPath(number, i));
  return inputs;
}

EngineRun Engines::Run(const EngineJob& job) {
  EngineRun run = {.folder = folder_ + "/" + std::to_string(processes_++)};
  Json described = {{"engine", job.engine},
                    {"outputs", job.outputs},
                    {"cases", job.cases},
                    {"repeats", job.repeats},
                    {"exposes", job.exposes}};
  described.update(settings_);
  std::filesystem::create_directory(run.folder);
  WriteFile(run.folder + "/job.json", DumpJson(described));

  const int status = RunProcess({python_, folder_ + "/run_engine.py", model_path_, run.folder});
  if (WIFSIGNALED(status)) {
    run.error = std::string("its process was killed: ") + strsignal(WTERMSIG(status));
    return run;
  }
  run.figures = Json::parse(std::ifstream(run.folder + "/result.json"), nullptr,
                            /*allow_exceptions=*/false);
  if (!run.figures.is_object()) {
    throw std::runtime_error(Quote(python_) + " exited with " +
                             std::to_string(WEXITSTATUS(status)) +
                             " and no result; compare needs Python 3.11 or later");
  }
  if (run.figures.contains("missing")) RefuseMissing(run.figures.at("missing"), python_);
  run.error = run.figures.value("error", "");
  return run;
}

std::string DumpJson(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace subjit::tools
