#include "runtime/device/cpu/object_loader.h"

#include <gnu/lib-names.h>
#include <unistd.h>

#include <cstdint>
#include <mutex>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/target/target.h"
#include "llvm/ExecutionEngine/Orc/Core.h"
#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/ExecutorProcessControl.h"
#include "llvm/ExecutionEngine/Orc/MapperJITLinkMemoryManager.h"
#include "llvm/ExecutionEngine/Orc/MemoryMapper.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/TargetParser/Host.h"
#include "support/fork.h"
#include "support/status.h"

namespace subjit {
namespace {

namespace orc = llvm::orc;

// Address space is reserved in slabs, so that a module's code and constants lie within reach of
// each other and loading one seldom maps memory.
constexpr size_t kSlabBytes = 16 << 20;

using Addresses = absl::flat_hash_map<std::string, void*>;

absl::Status CannotLoad(const std::string& reason) {
  // The system's refusals are told from subjit's mistakes only by their text.
  if (reason.find("Permission denied") != std::string::npos ||
      reason.find("Cannot allocate memory") != std::string::npos) {
    return absl::ResourceExhaustedError("the system gave no executable memory: " + reason);
  }
  return Internal("cannot load a kernel: ", reason);
}

// After a failed link, LLVM 19 releases the address that the object was given. If that is the start
// of a slab, the whole slab would be unmapped while it is still in use. Slabs last for ever anyway.
class SlabMapper final : public orc::InProcessMemoryMapper {
 public:
  SlabMapper() : InProcessMemoryMapper(getpagesize()) {}

  void release(llvm::ArrayRef<orc::ExecutorAddr> /*slabs*/, OnReleasedFunction done) override {
    done(llvm::Error::success());
  }
};

// The process's ORC session. All its work is done on the calling thread.
class Linker {
 public:
  static absl::StatusOr<Linker*> Create() {
    auto memory = std::make_unique<orc::MapperJITLinkMemoryManager>(kSlabBytes,
                                                                    std::make_unique<SlabMapper>());
    auto process = orc::SelfExecutorProcessControl::Create(
        nullptr, std::make_unique<orc::InPlaceTaskDispatcher>(), std::move(memory));
    if (!process) return CannotLoad(llvm::toString(process.takeError()));
    // A search of the math library goes on to the C library, which it depends on.
    auto libraries = orc::DynamicLibrarySearchGenerator::Load(LIBM_SO, /*GlobalPrefix=*/0);
    if (!libraries) return CannotLoad(llvm::toString(libraries.takeError()));
    return new Linker(std::move(*process), std::move(*libraries));
  }

  orc::JITDylib& NewNamespace() {
    const std::lock_guard lock(mutex_);
    orc::JITDylib& space = session_.createBareJITDylib(std::to_string(++namespaces_made_));
    space.addToLinkOrder(system_);
    return space;
  }

  absl::StatusOr<Addresses> Link(const Module& module, orc::JITDylib& space) {
    const std::lock_guard lock(mutex_);
    reported_.clear();
    if (llvm::Error error = layer_.add(space, llvm::MemoryBuffer::getMemBufferCopy(module.image))) {
      return CannotLoad(llvm::toString(std::move(error)));
    }
    orc::SymbolLookupSet wanted;
    for (const Digest& key : module.kernels) wanted.add(session_.intern(KernelSymbol(key)));
    llvm::Expected<orc::SymbolMap> symbols =
        session_.lookup({{&space, orc::JITDylibLookupFlags::MatchAllSymbols}}, std::move(wanted));
    if (!symbols) return CannotLoad(reported_ + llvm::toString(symbols.takeError()));

    Addresses addresses;
    for (const auto& [name, symbol] : *symbols) {
      addresses.emplace((*name).str(), symbol.getAddress().toPtr<void*>());
    }
    return addresses;
  }

  // Removing a namespace removes its resource tracker, which returns the memory to the slabs.
  void Remove(orc::JITDylib& space) {
    const std::lock_guard lock(mutex_);
    llvm::consumeError(session_.removeJITDylib(space));
    session_.getSymbolStringPool()->clearDeadEntries();
  }

 private:
  Linker(std::unique_ptr<orc::ExecutorProcessControl> process,
         std::unique_ptr<orc::DefinitionGenerator> libraries)
      : session_(std::move(process)),
        layer_(session_),
        system_(session_.createBareJITDylib("system")) {
    system_.addGenerator(std::move(libraries));
    static constexpr bool kAnswers[] = {false, true};
    for (const char* extension : {kBf16Extension, kVnniExtension}) {
      const bool* answer = &kAnswers[llvm::sys::getHostCPUFeatures().lookup(extension) ? 1 : 0];
      llvm::cantFail(system_.define(orc::absoluteSymbols(
          {{session_.intern(SymbolOfExtension(extension)),
            {orc::ExecutorAddr::fromPtr(answer), llvm::JITSymbolFlags::Exported}}})));
    }
    // The cause of a failed link comes this way, and would otherwise be printed.
    session_.setErrorReporter(
        [this](llvm::Error error) { reported_ += llvm::toString(std::move(error)) + "; "; });
  }

  std::mutex mutex_;
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer layer_;
  orc::JITDylib& system_;
  uint64_t namespaces_made_ = 0;
  std::string reported_;
};

class LoadedObject final : public LoadedModule {
 public:
  explicit LoadedObject(Linker& linker) : linker_(linker), space_(linker.NewNamespace()) {}
  ~LoadedObject() override {
    const ForkGuard guard;
    linker_.Remove(space_);
  }

  absl::Status Link(const Module& module) {
    SUBJIT_ASSIGN_OR_RETURN(addresses_, linker_.Link(module, space_));
    return absl::OkStatus();
  }

  absl::StatusOr<void*> Find(const std::string& symbol) const override {
    const auto found = addresses_.find(symbol);
    if (found == addresses_.end()) return Internal("the module has no kernel ", symbol);
    return found->second;
  }

 private:
  Linker& linker_;
  orc::JITDylib& space_;
  Addresses addresses_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LoadedModule>> LoadObject(const Module& module) {
  const ForkGuard guard;
  static const auto* const linker = new absl::StatusOr<Linker*>(Linker::Create());
  SUBJIT_RETURN_IF_ERROR(linker->status());
  auto object = std::make_unique<LoadedObject>(***linker);
  SUBJIT_RETURN_IF_ERROR(object->Link(module));
  return object;
}

}  // namespace subjit
