// Reads tensors through DLPack's C exchange interface, which is several times quicker than their Python attributes.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

namespace pgemm {

// (exchange, a, b, bias or None) -> (key, three addresses), where the key holds all that a plan may depend on.
// The caller must have checked the tensors' type: the interface does not.
// Gives None for what it can't read: the caller then takes the slow way, which also has the better errors.
PyObject* describe(PyObject* module, PyObject* const* args, Py_ssize_t count);

}  // namespace pgemm
