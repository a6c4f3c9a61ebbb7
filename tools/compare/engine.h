// Runs subjit or ONNX Runtime in a new Python process, so that both pay the same for a call and
// neither sees the other's memory or threads.
//
// The process runs run_engine.py, and everything passes through a scratch folder. That holds the
// inputs as input_CASE_I.npy, and a folder per process with job.json, result.json and LABEL_I.npy.

#ifndef SUBJIT_TOOLS_COMPARE_ENGINE_H_
#define SUBJIT_TOOLS_COMPARE_ENGINE_H_

#include <cstddef>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "subjit/subjit.hpp"
#include "tools/request.h"

namespace subjit::tools {

using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8 become U+FFFD.
std::string DumpJson(const Json& json);

// Whether tensors of this dtype can pass to and from both engines.
bool NumPyHas(DLDataType dtype);

struct EngineJob {
  std::string engine;  // The Python package: "subjit" or "onnxruntime".
  std::vector<std::string> outputs;
  std::vector<int> cases;  // The first gives the first result, and each other is run once.
  bool repeats = false;    // Without this, only the first result is made.
  bool exposes = false;    // Makes `outputs` outputs of the model. Only for ONNX Runtime.
};

struct EngineRun {
  // An output of the run "first", of the "last" of the repeated ones, or of a case by its number.
  std::optional<Tensor> Output(const std::string& label, size_t position) const;

  std::string folder;
  std::string error;  // Why the engine refused the model, or how its process died.
  Json figures;
};

class Engines {
 public:
  // subjit's first process finds an empty cache in `folder`, and later ones what it left there.
  Engines(const Request& request, GraphView model, std::string folder);

  // Saves a tensor for each of the model's inputs. Cases are numbered from 0.
  int AddCase(std::span<const DLTensor> inputs);
  std::vector<Tensor> LoadCase(int number) const;

  // Throws if Python or one of the two packages is missing.
  EngineRun Run(const EngineJob& job);

  int threads() const { return settings_.at("threads"); }
  Options options() const;

 private:
  std::string InputPath(int number, size_t position) const;

  std::string python_;
  std::string model_path_;
  std::string folder_;
  Json settings_;  // What all jobs have in common.
  int cases_ = 0;
  int processes_ = 0;
};

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_COMPARE_ENGINE_H_
