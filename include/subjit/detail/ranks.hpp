// Part of subjit.hpp: running a model on several ranks. docs/sharding.md is the guide.

#ifndef SUBJIT_DETAIL_RANKS_HPP_
#define SUBJIT_DETAIL_RANKS_HPP_

#include <algorithm>

#include "subjit/detail/graph.hpp"

namespace subjit {
inline namespace v1 {

class Communicator {
 public:
  explicit Communicator(const subjit_engine& engine)
      : Communicator(detail::Make<subjit_communicator>(subjit_communicator_create, &engine)) {}

  // `comm` points to an MPI_Comm, or is null for MPI_COMM_WORLD.
  static Communicator Mpi(const void* comm = nullptr, const Options& options = {}) {
    return Communicator(
        detail::Make<subjit_communicator>(subjit_communicator_create_mpi, comm, options.get()));
  }
  // On the options' device, among the ranks of `host`, or over the caller's ncclComm_t.
  static Communicator Nccl(const Communicator& host, const Options& options) {
    return Communicator(detail::Make<subjit_communicator>(subjit_communicator_create_nccl,
                                                          host.get(), options.get()));
  }
  static Communicator BorrowNccl(void* comm, const Options& options) {
    return Communicator(
        detail::Make<subjit_communicator>(subjit_communicator_borrow_nccl, comm, options.get()));
  }

  const subjit_communicator* get() const { return communicator_.get(); }

 private:
  explicit Communicator(subjit_communicator* communicator) : communicator_(communicator) {}

  detail::Handle<subjit_communicator, subjit_communicator_destroy> communicator_;
};

inline void Options::Set(const Communicator& communicator) {
  detail::Check(subjit_options_set_communicator(options_.get(), communicator.get()));
}

// A copy of a rank's part of `whole` along an axis, as numpy.array_split makes it.
inline Tensor PartOf(const DLTensor& whole, int32_t axis, Rank rank) {
  if (axis < 0 || axis >= whole.ndim)
    throw Error(SUBJIT_INVALID_ARGUMENT,
                "the tensor has no axis " + std::to_string(axis) + " to split");
  std::vector<int64_t> shape(whole.shape, whole.shape + whole.ndim);
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;) strides[i - 1] = strides[i] * shape[i];
  if (whole.strides != nullptr) strides.assign(whole.strides, whole.strides + whole.ndim);
  const auto index = static_cast<size_t>(axis);
  const int64_t each = shape[index] / rank.count;
  const int64_t longer = shape[index] % rank.count;
  const int64_t first = each * rank.index + std::min<int64_t>(rank.index, longer);
  shape[index] = each + (rank.index < longer ? 1 : 0);

  DLTensor view = whole;
  view.shape = shape.data();
  view.strides = strides.data();
  view.data = static_cast<std::byte*>(whole.data) + first * strides[index] * (whole.dtype.bits / 8);
  Tensor part = Tensor::Allocate(whole.dtype, shape, whole.device);
  Copy(view, part);
  return part;
}

}  // namespace v1
}  // namespace subjit

#endif  // SUBJIT_DETAIL_RANKS_HPP_
