// Text from the library, as Python strings. A model's names need not be UTF-8.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_TEXT_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_TEXT_H_

#include <nanobind/nanobind.h>

#include <string_view>

namespace subjit::python {

// Each byte that is not UTF-8 becomes an escape, such as \xff.
inline nanobind::str Decode(std::string_view text) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace");
  if (decoded == nullptr) nanobind::raise_python_error();
  return nanobind::steal<nanobind::str>(decoded);
}

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_TEXT_H_
