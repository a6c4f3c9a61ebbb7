#ifndef SUBJIT_SUPPORT_OVERLOADED_H_
#define SUBJIT_SUPPORT_OVERLOADED_H_

namespace subjit {

// Joins lambdas into one visitor for std::visit.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace subjit

#endif  // SUBJIT_SUPPORT_OVERLOADED_H_
