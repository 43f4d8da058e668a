#include "binding/dlpack.h"

#include <stdint.h>

namespace pgemm {
namespace {

// The parts of version 1 of DLPack's ABI that we use.
struct TensorView {
  char* data;
  int64_t device;
  int32_t ndim, dtype;
  const int64_t *shape, *strides;
  uint64_t byte_offset;
};

struct Exchange {
  uint32_t major, minor;
  void *previous, *allocate, *export_owned, *import_owned;
  int (*view)(void* tensor, TensorView* out);
};

constexpr int kTensors = 3, kMaxDims = 8;

PyObject* give_up() {
  PyErr_Clear();
  Py_RETURN_NONE;
}

}  // namespace

PyObject* describe(PyObject*, PyObject* const* args, Py_ssize_t count) {
  if (count != 1 + kTensors) return PyErr_Format(PyExc_TypeError, "describe() takes an interface and 3 tensors");
  if (args[0] == Py_None) Py_RETURN_NONE;
  const auto* exchange = static_cast<const Exchange*>(PyCapsule_GetPointer(args[0], "dlpack_exchange_api"));
  if (!exchange || exchange->major != 1 || !exchange->view) return give_up();

  int64_t key[kTensors * (2 + 2 * kMaxDims) + 1], *end = key;
  unsigned long long at[kTensors] = {};
  for (int i = 0; i < kTensors; ++i) {
    if (args[1 + i] == Py_None && i == kTensors - 1) break;
    if (args[1 + i] == Py_None) return PyErr_Format(PyExc_TypeError, "expected a tensor, not None");
    TensorView tensor;
    if (exchange->view(args[1 + i], &tensor) != 0 || tensor.ndim > kMaxDims || !tensor.strides) return give_up();
    at[i] = reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
    *end++ = tensor.device;
    *end++ = int64_t(tensor.ndim) << 32 | uint32_t(tensor.dtype);
    for (int d = 0; d < tensor.ndim; ++d) *end++ = tensor.shape[d], *end++ = tensor.strides[d];
  }
  *end++ = (at[0] | at[1] | at[2]) % 16;
  return Py_BuildValue("y#KKK", key, (end - key) * Py_ssize_t(sizeof *key), at[0], at[1], at[2]);
}

}  // namespace pgemm
