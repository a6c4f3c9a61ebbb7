// A model's sessions: one for each set of optional inputs that a call has given. They share their
// weights. Everything here needs the GIL.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_VARIANTS_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_VARIANTS_H_

#include <nanobind/nanobind.h>

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "call.h"
#include "run.h"
#include "subjit/subjit.hpp"
#include "text.h"

namespace subjit::python {

struct Variant {
  explicit Variant(Session made)
      : session(std::move(made)),
        interface(session, session.graph().inputs(), session.graph().outputs()) {}

  Session session;
  Interface interface;
};

class Variants {
 public:
  Variants(Graph model, std::shared_ptr<const Options> options)
      : options_(std::move(options)),
        model_(std::move(model)),
        plain_(WithoutGil([&] { return Session(model_, *options_); })) {
    for (const ValueId id : model_.optional_inputs()) optional_[Decode(model_.value(id).name)] = id;
  }

  // For a session that was made from another.
  explicit Variants(Session session) : plain_(std::move(session)) {}

  const Graph& model() const { return model_; }
  const std::shared_ptr<const Options>& options() const { return options_; }

  std::vector<Value> optional_inputs() const {
    std::vector<Value> values;
    for (const ValueId id : model_.optional_inputs()) values.push_back(model_.value(id));
    return values;
  }

  const Variant& plain() const { return plain_; }

  // For a call with `arrays`, a mapping by name. The reader refuses anything else.
  const Variant& For(nanobind::handle arrays) {
    if (optional_.size() == 0 || !nanobind::hasattr(arrays, keys_)) return plain_;
    std::vector<ValueId> given;
    for (const nanobind::handle key : arrays) {
      if (optional_.contains(key)) given.push_back(nanobind::cast<ValueId>(optional_[key]));
    }
    if (given.empty()) return plain_;
    std::ranges::sort(given);
    if (const auto found = others_.find(given); found != others_.end()) return found->second;

    Session session = WithoutGil([&] {
      std::vector<std::string> names;
      names.reserve(given.size());
      for (const ValueId id : given) names.push_back(model_.value(id).name);
      return Session(model_.Override(names), *options_);
    });
    return others_.try_emplace(given, std::move(session)).first->second;
  }

 private:
  const std::shared_ptr<const Options> options_;
  const Graph model_;
  const Variant plain_;
  std::map<std::vector<ValueId>, Variant> others_;
  nanobind::dict optional_;  // From a name to its value.
  nanobind::str keys_{"keys"};
};

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_VARIANTS_H_
