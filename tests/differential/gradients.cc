// A random graph's gradients. Its loss is the sum of its outputs, each element with a random
// weight.

#include "runtime/session/gradients.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "graph/attributes.h"
#include "runtime/device/registry/transfer.h"
#include "support/status.h"
#include "tests/differential/ranks.h"
#include "tests/differential/trial.h"

namespace subjit::differential {
namespace {

using Tensors = std::vector<Tensor>;

Tensor Mapped(const Tensor& x, DType dtype, const auto& map) {
  Tensor y = *Tensor::Allocate(dtype, x.shape());
  for (int64_t i = 0; i < x.size(); ++i) y.SetDouble(i, map(x.GetDouble(i), i));
  return y;
}

Tensor InFloat64(const Tensor& x) {
  return IsFloat(x.dtype()) ? Mapped(x, DType::kFloat64, [](double v, int64_t) { return v; }) : x;
}

Tensors InFloat64(Tensors all) {
  for (Tensor& x : all) x = InFloat64(x);
  return all;
}

Graph InFloat64(Graph graph) {
  for (GraphValue& value : graph.values) {
    if (value.data) value.data = InFloat64(*value.data);
    if (value.dtype && IsFloat(*value.dtype)) value.dtype = DType::kFloat64;
  }
  for (GraphNode& node : graph.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      if (auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute))
        *body = std::make_shared<const Graph>(InFloat64(**body));
      auto* const to = name == "to" ? std::get_if<int64_t>(&attribute) : nullptr;
      if (to != nullptr && IsFloat(DTypeFromOnnx(*to).value_or(DType::kBool)))
        *to = Info(DType::kFloat64).onnx_code;
    }
  }
  return graph;
}

absl::StatusOr<Tensors> RunOn(const Session& session, const Tensors& inputs) {
  std::vector<TensorView> views;
  for (const Tensor& input : inputs) views.push_back(ViewOf(input));
  std::vector<OwnedTensor> outputs(session.graph().outputs.size());
  SUBJIT_RETURN_IF_ERROR(session.Run(views, outputs));
  Tensors results;
  for (const OwnedTensor& output : outputs) results.push_back(*ToHost(output));
  return results;
}

// A graph's three sessions.
struct Differentiated {
  static absl::StatusOr<Differentiated> Create(const Graph& graph, const Options& options,
                                               std::span<const std::string> wrt,
                                               std::span<const int> outputs,
                                               const Tensors& inputs) {
    Differentiated made;
    SUBJIT_ASSIGN_OR_RETURN(made.plain, Session::Create(graph, options));
    const Tensors parts = made.PartsOf(inputs);
    std::vector<TensorView> views;
    for (const Tensor& part : parts) views.push_back(ViewOf(part));
    SUBJIT_ASSIGN_OR_RETURN(const Gradients gradients, Gradients::Plan(*made.plain, wrt, views));
    SUBJIT_ASSIGN_OR_RETURN(made.forward, gradients.Forward());
    SUBJIT_ASSIGN_OR_RETURN(made.backward, gradients.Backward(outputs));
    return made;
  }

  Tensors PartsOf(Tensors inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = PartOf(inputs[i], *plain, plain->graph().inputs[i]);
    return inputs;
  }

  absl::StatusOr<Tensors> Pull(const Tensors& inputs, const Tensors& cotangents) const {
    Tensors all = PartsOf(inputs);
    SUBJIT_ASSIGN_OR_RETURN(const Tensors results, RunOn(*forward, all));
    all.insert(all.end(), results.begin() + std::ssize(plain->graph().outputs), results.end());
    for (const Tensor& dy : cotangents)
      all.push_back(PartOf(dy, *backward, backward->graph().inputs[all.size()]));
    return RunOn(*backward, all);
  }

  std::unique_ptr<Session> plain;
  std::unique_ptr<Session> forward;
  std::unique_ptr<Session> backward;
};

class GradientCheck {
 public:
  GradientCheck(uint32_t seed, Graph graph, std::vector<int> outputs)
      : random_(seed), graph_(std::move(graph)), outputs_(std::move(outputs)) {
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      const GraphValue& value = graph_.values[id];
      const bool is_source =
          value.data ? value.data->rank() > 0 : std::ranges::count(graph_.inputs, id) > 0;
      if (!is_source || !IsFloat(value.dtype.value_or(DType::kBool)) || random_() % 5 == 0)
        continue;
      variables_.push_back(id);
      wrt_.push_back(value.name);
    }
  }

  bool is_empty() const { return wrt_.empty() || outputs_.empty(); }

  // Along one random direction. A graph that jumps or bends there is passed over.
  absl::Status CompareWithDifferences(Tensors inputs, Coverage& coverage) {
    Graph graph = InFloat64(graph_);
    inputs = InFloat64(inputs);
    Tensors direction;
    for (const ValueId id : variables_) {
      Tensor& x = Source(graph, inputs, id);
      x = Mapped(x, x.dtype(), [&](double v, int64_t) { return v + Uniform() / 64; });  // No ties.
      direction.push_back(Mapped(x, x.dtype(), [&](double, int64_t) { return Uniform(); }));
    }
    SUBJIT_ASSIGN_OR_RETURN(const Differentiated sessions,
                            Differentiated::Create(graph, kReference, wrt_, outputs_, inputs));
    SUBJIT_ASSIGN_OR_RETURN(const Tensors weights, Weights(*sessions.plain, inputs));
    SUBJIT_ASSIGN_OR_RETURN(const Tensors gradients, sessions.Pull(inputs, weights));
    double slope = 0;
    double scale = 0;
    for (size_t i = 0; i < gradients.size(); ++i) {
      for (int64_t j = 0; j < gradients[i].size(); ++j) {
        slope += gradients[i].GetDouble(j) * direction[i].GetDouble(j);
        scale = std::hypot(scale, gradients[i].GetDouble(j));
      }
    }
    if (!std::isfinite(slope)) return absl::OkStatus();

    std::vector<double> quotients;
    for (const double step : {1e-6, 1e-7, 1e-5}) {
      SUBJIT_ASSIGN_OR_RETURN(const Tensors ahead, Moved(graph, inputs, direction, step));
      SUBJIT_ASSIGN_OR_RETURN(const Tensors behind, Moved(graph, inputs, direction, -step));
      double quotient = 0;
      double noise = 0;
      for (size_t i = 0; i < outputs_.size(); ++i) {
        for (int64_t j = 0; j < weights[i].size(); ++j) {
          if (weights[i].GetDouble(j) == 0) continue;
          const double y = ahead[outputs_[i]].GetDouble(j);
          quotient += weights[i].GetDouble(j) * (y - behind[outputs_[i]].GetDouble(j)) / (2 * step);
          noise = std::hypot(noise, 1e-15 * y / step);
        }
      }
      if (std::abs(quotient - slope) <= 1e-6 * (scale + 1e-2) + noise) {
        coverage.differences += scale > 0 && noise < 1e-4 * scale;
        return absl::OkStatus();
      }
      quotients.push_back(quotient);
    }
    const auto [least, most] = std::ranges::minmax(quotients);
    if (!(most - least < 0.1 * std::abs(quotients[0] - slope))) return absl::OkStatus();
    return absl::UnknownError(absl::StrFormat(
        "the gradients give a slope of %.12g, and finite differences %.12g", slope, quotients[0]));
  }

  // It may be a few times as far from the float64 result as the evaluator is in the graph's dtypes.
  absl::Status CompareCompiled(const Options& options, std::span<const Tensors> runs,
                               Coverage& coverage) {
    SUBJIT_ASSIGN_OR_RETURN(const Differentiated compiled,
                            Differentiated::Create(graph_, options, wrt_, outputs_, runs[0]));
    SUBJIT_ASSIGN_OR_RETURN(const Differentiated narrow,
                            Differentiated::Create(graph_, kReference, wrt_, outputs_, runs[0]));
    SUBJIT_ASSIGN_OR_RETURN(
        const Differentiated wide,
        Differentiated::Create(InFloat64(graph_), kReference, wrt_, outputs_, InFloat64(runs[0])));
    absl::Status status;
    for (const Tensors& inputs : runs) {
      SUBJIT_ASSIGN_OR_RETURN(const Tensors weights, Weights(*narrow.plain, inputs));
      SUBJIT_ASSIGN_OR_RETURN(const Tensors parts, compiled.Pull(inputs, weights));
      SUBJIT_ASSIGN_OR_RETURN(const Tensors near, narrow.Pull(inputs, weights));
      SUBJIT_ASSIGN_OR_RETURN(const Tensors ideal,
                              wide.Pull(InFloat64(inputs), InFloat64(weights)));
      for (size_t i = 0; i < parts.size(); ++i) {
        const Session& backward = *compiled.backward;
        const absl::StatusOr<Tensor> got =
            WithPart(near[i], parts[i], backward, backward.graph().outputs[i]);
        status.Update(
            Annotate(got.ok() ? Compare(*got, near[i], ideal[i], coverage) : got.status(),
                     absl::StrCat("the gradient of ", wrt_[i], " in run ", &inputs - runs.data())));
      }
    }
    return status;
  }

 private:
  static inline const Options kReference = {.reference = true, .threads = 1, .disk_cache = false};

  double Uniform() { return static_cast<double>(random_() >> 11) * 0x1p-52 - 1; }

  static Tensor& Source(Graph& graph, Tensors& inputs, ValueId id) {
    std::optional<Tensor>& data = graph.values[id].data;
    return data ? *data : inputs[std::ranges::find(graph.inputs, id) - graph.inputs.begin()];
  }

  absl::StatusOr<Tensors> Moved(Graph graph, Tensors inputs, const Tensors& direction,
                                double step) const {
    for (size_t i = 0; i < variables_.size(); ++i) {
      Tensor& x = Source(graph, inputs, variables_[i]);
      x = Mapped(x, x.dtype(),
                 [&](double v, int64_t j) { return v + step * direction[i].GetDouble(j); });
    }
    SUBJIT_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session,
                            Session::Create(graph, kReference));
    return RunOn(*session, inputs);
  }

  absl::StatusOr<Tensors> Weights(const Session& session, const Tensors& inputs) {
    SUBJIT_ASSIGN_OR_RETURN(const Tensors results, RunOn(session, inputs));
    Tensors weights;
    for (const int i : outputs_) {
      weights.push_back(Mapped(results[i], results[i].dtype(), [&](double y, int64_t) {
        return std::abs(y) < 1e6 ? Uniform() : 0;
      }));
    }
    return weights;
  }

  absl::Status Compare(const Tensor& got, const Tensor& near, const Tensor& ideal,
                       Coverage& coverage) const {
    double error = 0;
    double usual = 0;
    double norm = 0;
    int64_t finite = 0;
    for (int64_t i = 0; i < got.size(); ++i) {
      if (!std::isfinite(near.GetDouble(i) - ideal.GetDouble(i))) continue;
      ++finite;
      error = std::hypot(error, got.GetDouble(i) - ideal.GetDouble(i));
      usual = std::hypot(usual, near.GetDouble(i) - ideal.GetDouble(i));
      norm = std::hypot(norm, ideal.GetDouble(i));
    }
    const double allowed = 8 * usual + Roundoff() * (norm + 1);
    // One NaN spreads over a whole gradient, of any size, so each counts once.
    ++(2 * finite >= got.size() ? coverage.compared : coverage.skipped);
    if (error <= allowed) return absl::OkStatus();
    return absl::UnknownError(absl::StrFormat(
        "its error is %g in a norm of %g, and the evaluator's %g", error, norm, usual));
  }

  // The evaluator adds up in float64, and kernels in float32 at least.
  double Roundoff() const {
    double roundoff = 1e-12;
    const auto note = [&](DType dtype) {
      if (dtype == DType::kFloat32) roundoff = std::max(roundoff, 2e-5);
      if (IsNarrowFloat(dtype))
        roundoff = std::max(roundoff, dtype == DType::kFloat16 ? 2e-3 : 1.6e-2);
    };
    for (const GraphValue& value : graph_.values) note(value.dtype.value_or(DType::kBool));
    for (const GraphNode& node : graph_.nodes) {
      if (const auto* to = FindAttribute<int64_t>(node, "to"))
        note(DTypeFromOnnx(*to).value_or(DType::kBool));
    }
    return roundoff;
  }

  std::mt19937_64 random_;
  const Graph graph_;
  const std::vector<int> outputs_;  // Those that get a cotangent.
  std::vector<ValueId> variables_;
  std::vector<std::string> wrt_;
};

}  // namespace

absl::Status Trial::CheckGradients(Coverage& coverage) {
  const Graph graph = GraphOf(whole_);
  std::vector<int> outputs;
  std::map<std::string, int> ranks;
  for (int i = 0; i < std::ssize(whole_.outputs); ++i) {
    if (IsFloat(whole_.outputs[i].dtype) && (i == 0 || !draft_.OneIn(4))) outputs.push_back(i);
    ranks[draft_.sketch().name(whole_.outputs[i].id)] = whole_.outputs[i].rank();
  }
  GradientCheck check(seed_, graph, outputs);
  const auto quantizes = [](const GraphNode& node) {
    return absl::StrContains(node.op_type, "uantize") ||
           absl::StrContains(node.op_type, "Integer") || absl::StartsWith(node.op_type, "Q") ||
           node.op_type == "MatMulNBits";
  };
  if (check.is_empty() || std::ranges::any_of(graph.nodes, quantizes))
    return absl::OkStatus();  // They take no float64.

  // Its gradient is a Conv, whose padding meets a weight that is not finite.
  if (!draft_.specified() && std::ranges::count(graph.nodes, "ConvTranspose", &GraphNode::op_type))
    return absl::OkStatus();

  std::vector<Tensors> runs(draft_.runs());
  for (int run = 0; run < draft_.runs(); ++run) {
    for (const ValueId id : graph.inputs) runs[run].push_back(Input(graph.values[id].name, run));
  }
  options_.deny_ops.clear();
  if (options_.communicator != nullptr) {
    options_.shard = AnyShardRules(draft_, graph, ranks);
  } else {
    SUBJIT_RETURN_IF_ERROR(check.CompareWithDifferences(runs[0], coverage));
  }
  return check.CompareCompiled(options_, runs, coverage);
}

}  // namespace subjit::differential
