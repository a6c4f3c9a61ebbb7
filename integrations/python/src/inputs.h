// From Python's arrays to the DLTensors of one call. Everything here needs the GIL.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_INPUTS_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_INPUTS_H_

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "subjit/subjit.hpp"

namespace subjit::python {

// It takes nothing from the heap for a call with a few NumPy arrays.
struct Inputs {
  explicit Inputs(std::optional<uintptr_t> stream = std::nullopt) : stream(stream) {}

  std::array<std::byte, 1024> buffer;
  std::pmr::monotonic_buffer_resource arena{buffer.data(), buffer.size()};
  std::pmr::vector<nanobind::object> owners{&arena};
  std::pmr::vector<nanobind::ndarray<nanobind::ro>> dlpack_owners{&arena};
  std::pmr::vector<DLTensor> tensors{&arena};

  // Work queued here comes after all that produces the tensors. Nothing while none is on a GPU.
  std::optional<uintptr_t> stream;
  bool has_temporary = false;  // One of them is a copy that its library made for this call.
};

// What a call does with an array. The last two need the caller's own memory, and the right to write
// it.
enum class Use : uint8_t { kInput, kDonation, kDestination };

class InputReader {
 public:
  InputReader(GraphView graph, std::span<const ValueId> inputs);

  // Takes one array per input from `arrays`, a mapping by name. The call will run on
  // `inputs.stream` if that is set, and otherwise on one that suits the arrays.
  void Read(nanobind::handle arrays, Inputs& inputs) const;
  // The same from one array per input, in order. The caller keeps `arrays` for the call, and sets
  // `inputs.stream` to the one that their library is using.
  // A Slot stands for its place in `buffers`.
  void ReadInOrder(const nanobind::list& arrays, Inputs& inputs,
                   std::span<const DLTensor> buffers = {}) const;

  // Read, piece by piece: the array of one input, and then its tensor.
  nanobind::dict ByName(nanobind::handle arrays) const;
  nanobind::object Find(const nanobind::dict& by_name, nanobind::handle name) const;
  void Append(nanobind::handle name, nanobind::handle array, Inputs& inputs,
              Use use = Use::kInput) const;

 private:
  void AppendArray(nanobind::handle name, nanobind::handle array, Inputs& inputs, Use use) const;
  bool IsNegated(nanobind::handle array) const;
  bool AppendByExchange(nanobind::handle array, Inputs& inputs, Use use) const;

  nanobind::list names_;
  nanobind::set containers_;  // The names that may be given a list or None.
  nanobind::module_ helpers_ = nanobind::module_::import_("subjit._arrays");
  nanobind::str exchange_attribute_{"__dlpack_c_exchange_api__"};
  // See `export` in subjit._arrays.
  nanobind::str negation_test_{"is_neg"};
  nanobind::str gradient_flag_{"requires_grad"};
};

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_INPUTS_H_
