#include "tools/inputs.h"

#include <charconv>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "tools/console.h"
#include "tools/tensors.h"

namespace subjit::tools {
namespace {

using Shape = std::vector<int64_t>;

struct ShapeAssignment {
  std::string name;
  Shape shape;
};

// "ids=1x128". A scalar's shape is empty.
std::optional<ShapeAssignment> ParseShapeAssignment(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) return std::nullopt;
  ShapeAssignment assignment = {text.substr(0, equals), {}};
  const char* const end = text.data() + text.size();
  for (const char* at = text.data() + equals + 1; at != end;) {
    if (!assignment.shape.empty() && *at++ != 'x') return std::nullopt;
    int64_t extent = 0;
    const auto [next, error] = std::from_chars(at, end, extent);
    if (error != std::errc() || extent < 0) return std::nullopt;
    assignment.shape.push_back(extent);
    at = next;
  }
  return assignment;
}

struct Names {
  std::set<std::string> inputs;
  std::set<std::string> optional_inputs;
  std::set<std::string> dimensions;
};

void AddNames(GraphView model, Names& names) {
  for (const ValueId id : model.optional_inputs())
    names.optional_inputs.insert(model.value(id).name);
  for (const ValueId id : model.inputs()) {
    const Value input = model.value(id);
    names.inputs.insert(input.name);
    for (const Dim& dim : input.shape.value_or(std::vector<Dim>())) {
      if (!dim.symbol.empty()) names.dimensions.insert(dim.symbol);
    }
  }
}

Names NamesOf(std::span<const Graph> models) {
  Names names;
  for (const Graph& model : models) AddNames(model, names);
  return names;
}

std::string ListNames(const std::set<std::string>& names) {
  constexpr size_t kMostNames = 20;
  std::string text;
  size_t count = 0;
  for (const std::string& name : names) {
    if (++count > kMostNames)
      return text + " and " + std::to_string(names.size() - kMostNames) + " more";
    text += (text.empty() ? "" : ", ") + Quote(name);
  }
  return names.empty() ? "none" : text;
}

std::string ListInputs(const Names& names) {
  const std::string inputs = "the inputs are " + ListNames(names.inputs);
  if (names.optional_inputs.empty()) return inputs;
  return inputs + ", the optional ones are " + ListNames(names.optional_inputs);
}

// What the user said, and where.
template <typename T>
struct Given {
  T value;
  std::string source;
};

// Records a value for `name`, which must equal any that it has already.
template <typename T>
void Agree(std::map<std::string, Given<T>>& known, const std::string& noun, const std::string& name,
           const T& value, const std::string& source) {
  const Given<T>& first = known.try_emplace(name, Given<T>{value, source}).first->second;
  if (first.value == value) return;
  throw std::runtime_error(noun + " " + Quote(name) + " differs between " + first.source + " and " +
                           source);
}

// Gathers what the request says about one model's inputs, and checks that it agrees with itself.
// Whether it agrees with the model is for the session to say.
class InputMaker {
 public:
  InputMaker(const InputRequest& request, const InputFiles& files, GraphView model, SizeGuess guess)
      : seed_(request.seed), files_(files.by_name), guess_(std::move(guess)) {
    Names names;
    AddNames(model, names);
    for (const ValueId id : model.inputs()) inputs_.push_back(model.value(id));

    for (const std::string& text : request.shapes) {
      const auto [name, shape] = *ParseShapeAssignment(text);
      const bool is_dimension = names.dimensions.contains(name);
      if (names.inputs.contains(name)) {
        Agree(shapes_, "the shape of input", name, shape, "--shape " + Quote(text));
      } else if (is_dimension && shape.size() == 1) {
        Agree(dimensions_, "dimension", name, shape.front(), "--shape " + Quote(text));
      } else if (is_dimension) {
        throw std::runtime_error("--shape " + Quote(text) + ": " + Quote(name) +
                                 " is a dimension, so it takes one size");
      }
    }
    for (const auto& [name, file] : files_) {
      if (!names.inputs.contains(name)) continue;
      const std::span<const int64_t> shape = file.tensor.shape();
      Agree(shapes_, "the shape of input", name, Shape(shape.begin(), shape.end()),
            file.source + ", which holds " + FormatType(file.tensor));
    }
    for (const Value& input : inputs_) LearnDimensions(input);
  }

  Inputs Make(bool data_matters) && {
    Inputs made;
    for (const Value& input : inputs_) {
      if (const auto file = files_.find(input.name); file != files_.end()) {
        made.views.push_back(file->second.tensor);
        continue;
      }
      if (SameDType(input.dtype, kObject)) {
        throw std::runtime_error("input " + Quote(input.name) + " is a sequence or an optional, " +
                                 "which only the Python, C and C++ APIs can pass");
      }
      if (input.dtype.bits == 0) {
        throw std::runtime_error("the model gives no dtype for input " + Quote(input.name) +
                                 "; pass its file with --input");
      }
      made.made.push_back(
          RandomTensor(input.dtype, ShapeOf(input), seed_ << 32 | made.views.size()));
      made.views.push_back(made.made.back());
      if (data_matters) {
        Note("input " + Quote(input.name) + " is not given, so it is a random " +
             FormatType(made.made.back()));
      }
    }
    return made;
  }

 private:
  // Exporters reuse a name for dimensions that need not be equal, so two inputs may disagree.
  void LearnDimensions(const Value& input) {
    if (!shapes_.contains(input.name) || !input.shape) return;
    const auto& [shape, source] = shapes_.at(input.name);
    for (size_t axis = 0; axis < shape.size() && axis < input.shape->size(); ++axis) {
      const std::string& symbol = (*input.shape)[axis].symbol;
      if (dimensions_.contains(symbol))
        Agree(dimensions_, "dimension", symbol, shape[axis], source);
      implied_sizes_.try_emplace(symbol, shape[axis]);
    }
  }

  // Requires that the input declares a shape.
  int64_t SizeOf(const Value& input, size_t axis) {
    const auto given = shapes_.find(input.name);
    if (given != shapes_.end() && axis < given->second.value.size())
      return given->second.value[axis];
    const auto& [declared, symbol] = (*input.shape)[axis];
    if (declared != SUBJIT_DYNAMIC) return declared;
    if (dimensions_.contains(symbol)) return dimensions_.at(symbol).value;
    if (!symbol.empty() && implied_sizes_.contains(symbol)) return implied_sizes_.at(symbol);

    const int64_t size =
        guess_ ? guess_(input, axis, std::bind_front(&InputMaker::SizeOf, this)) : 1;
    implied_sizes_[symbol] = size;
    const std::string name =
        symbol.empty() ? std::to_string(axis) + " of input " + Quote(input.name) : Quote(symbol);
    Note("dimension " + name + " is " + std::to_string(size) + "; set it with --shape");
    return size;
  }

  Shape ShapeOf(const Value& input) {
    if (const auto given = shapes_.find(input.name); given != shapes_.end()) {
      return given->second.value;
    }
    if (!input.shape) {
      throw std::runtime_error("the model gives no shape for input " + Quote(input.name) +
                               "; pass --shape or --input for it");
    }
    Shape shape(input.shape->size());
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = SizeOf(input, axis);
    return shape;
  }

  uint64_t seed_;
  const std::map<std::string, InputFile>& files_;
  SizeGuess guess_;
  std::vector<Value> inputs_;
  std::map<std::string, Given<Shape>> shapes_;
  std::map<std::string, Given<int64_t>> dimensions_;
  std::map<std::string, int64_t> implied_sizes_;
};

}  // namespace

bool IsShapeAssignment(const std::string& text) { return ParseShapeAssignment(text).has_value(); }

InputFiles PrepareInputs(const InputRequest& request, std::span<Graph> models) {
  Names names = NamesOf(models);
  names.inputs.merge(names.optional_inputs);
  InputFiles files = LoadInputFiles(request.files, names.inputs);

  std::set<std::string> shaped;
  for (const std::string& text : request.shapes) shaped.insert(ParseShapeAssignment(text)->name);
  for (Graph& model : models) {
    std::vector<std::string> given;
    for (const ValueId id : model.optional_inputs()) {
      const std::string name = model.value(id).name;
      if (files.by_name.contains(name) || shaped.contains(name)) given.push_back(name);
    }
    if (!given.empty()) model = model.Override(given);
  }
  return files;
}

void CheckNames(const InputRequest& request, const InputFiles& files,
                std::span<const Graph> models) {
  const Names names = NamesOf(models);
  if (!files.strays.empty()) {
    throw std::runtime_error(files.strays.front() + " names no input; " + ListInputs(names));
  }
  for (const std::string& text : request.shapes) {
    const std::string name = ParseShapeAssignment(text)->name;
    if (names.inputs.contains(name) || names.dimensions.contains(name)) continue;
    throw std::runtime_error("--shape " + Quote(text) + " names no input or dimension; " +
                             ListInputs(names) + ", and the dimensions are " +
                             ListNames(names.dimensions));
  }
}

Inputs MakeInputs(const InputRequest& request, const InputFiles& files, GraphView model,
                  bool data_matters, const SizeGuess& guess) {
  return InputMaker(request, files, model, guess).Make(data_matters);
}

}  // namespace subjit::tools
