#include "runtime/launch/loaded_program.h"

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "runtime/device/registry/devices.h"
#include "runtime/launch/host_function.h"
#include "support/status.h"

namespace subjit {
namespace {

// What a loaded module is charged besides its image. It takes whole pages, the loader's tables, and
// two or three of the 65,530 mappings that a process may have.
constexpr int64_t kLoadedModuleOverhead = 64 << 10;

absl::StatusOr<std::shared_ptr<const LoadedModule>> LoadModule(const Module& module, Device& device,
                                                               ProgramCache& cache) {
  const Digest key = Digest::Of(std::string_view("loaded"), IdOf(device), module.kernels);
  const KeyLocks::Held held(cache.locks(), {key});
  std::shared_ptr<const LoadedModule> loaded = cache.memory().Find<LoadedModule>(key);
  if (loaded == nullptr) {
    SUBJIT_ASSIGN_OR_RETURN(loaded, device.Load(module));
    // A driver that loads lazily looks at the code only now.
    if (!module.kernels.empty()) {
      SUBJIT_RETURN_IF_ERROR(loaded->Find(KernelSymbol(module.kernels.front())).status());
    }
    cache.memory().Insert(key, loaded, kLoadedModuleOverhead + module.image.size());
  }
  return loaded;
}

}  // namespace

absl::Status TryLoading(const Module& module, Device& device, ProgramCache& cache) {
  const absl::Status status = LoadModule(module, device, cache).status();
  return absl::IsResourceExhausted(status) ? absl::OkStatus() : status;
}

absl::StatusOr<LoadedProgram> LoadProgram(const Graph& body,
                                          const std::shared_ptr<const CachedProgram>& cached,
                                          Device& device, const Queue& queue, ProgramCache& cache) {
  const Program& program = cached->program;
  LoadedProgram loaded{.device = &device, .program = {cached, &program}};

  for (const Step& step : program.steps) {
    std::unique_ptr<LoadedRoutine>& routine = loaded.routines.emplace_back();
    const auto* library = std::get_if<LibraryCall>(step.routine());
    if (library == nullptr && std::get_if<CustomCall>(step.routine()) == nullptr) continue;
    SUBJIT_ASSIGN_OR_RETURN(routine,
                            library ? device.LoadRoutine(*library) : LoadHostFunction(body, step));
  }

  absl::flat_hash_map<const Module*, std::shared_ptr<const LoadedModule>> modules;
  for (size_t i = 0; i < program.kernels.size(); ++i) {
    std::shared_ptr<const LoadedModule>& module = modules[cached->modules[i].get()];
    if (module == nullptr) {
      SUBJIT_ASSIGN_OR_RETURN(module, LoadModule(*cached->modules[i], device, cache));
    }
    SUBJIT_ASSIGN_OR_RETURN(void* const kernel, module->Find(KernelSymbol(program.kernels[i])));
    loaded.modules.push_back(module);
    loaded.kernels.push_back(kernel);
  }

  if (const std::string& literals = program.literals; !literals.empty()) {
    SUBJIT_ASSIGN_OR_RETURN(loaded.literals, AllocateBuffer(device, literals.size()));
    SUBJIT_RETURN_IF_ERROR(device.Copy(Device::Direction::kToDevice, loaded.literals.get(),
                                       literals.data(), literals.size(), queue));
    SUBJIT_RETURN_IF_ERROR(device.Drain(queue));
  }
  return loaded;
}

}  // namespace subjit
