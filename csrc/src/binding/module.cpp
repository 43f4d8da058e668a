// pgemm._core: addresses and sizes in, nothing of torch. The callers in python/pgemm check the arguments.
#include "binding/dlpack.h"
#include "common/backend.h"

namespace pgemm {
namespace {

constexpr int kCpu = -1;  // torch's index for it

struct Prepared {
  ~Prepared() { delete plan; }
  Plan* plan;
  int device;
};

struct Unlocked {
  ~Unlocked() { PyEval_RestoreThread(state); }
  PyThreadState* state = PyEval_SaveThread();
};

// Some of torch's tensors have sizes but no memory: those inside torch.func, or one whose storage was freed.
void need_memory(const void* address, int64_t elements) {
  if (!address && elements) throw Error{"a tensor can't be read", "it has no memory of its own"};
}

PyObject* build_info(PyObject*) {
  const BuildInfo info = gpu::build_info();
  return Py_BuildValue("siis", info.backend, info.major, info.minor, info.archs);
}

PyObject* device_info(PyObject* args) {
  int device;
  if (!PyArg_ParseTuple(args, "i", &device)) return nullptr;
  const DeviceInfo info = gpu::device_info(device);
  return Py_BuildValue("ssii", info.name, info.arch, info.wave, info.multiprocessors);
}

PyObject* load_vendor(PyObject*) { return PyUnicode_FromString(gpu::load_vendor()); }

PyObject* plan(PyObject* args) {
  Problem p;
  Kernel kernel;
  int device, bias, gelu, scaled, tf32;
  if (!PyArg_ParseTuple(args, "iip(LLLL(iLLL)(iLLL)ipppi)", &kernel, &device, &tf32, &p.batch, &p.m, &p.n, &p.k,
                        &p.a.type, &p.a.batch_stride, &p.a.outer_stride, &p.a.k_stride, &p.b.type, &p.b.batch_stride,
                        &p.b.outer_stride, &p.b.k_stride, &p.out, &bias, &gelu, &scaled, &p.alignment)) {
    return nullptr;
  }
  p.bias = bias, p.gelu = gelu, p.scaled = scaled, p.tf32 = tf32;
  Plan* made = kernel == Kernel::cpu ? cpu::plan(p) : gpu::plan(kernel, device, p);
  if (!made) Py_RETURN_NONE;
  const auto release = [](PyObject* self) { delete static_cast<Prepared*>(PyCapsule_GetPointer(self, nullptr)); };
  return Py_BuildValue("NL", PyCapsule_New(new Prepared{made, device}, nullptr, release), made->workspace);
}

template <class Work>
PyObject* launch(int device, const Work& work, void (*on_cpu)(const Work&), void (*on_gpu)(const Work&)) {
  {
    const Unlocked unlocked;
    if (device != kCpu) gpu::use(device);
    (device == kCpu ? on_cpu : on_gpu)(work);
  }
  Py_RETURN_NONE;
}

int address(PyObject* number, void** pointer) {
  *pointer = PyLong_AsVoidPtr(number);
  return !PyErr_Occurred();
}

PyObject* reduce(PyObject* args) {
  Rows r;
  int device;
  if (!PyArg_ParseTuple(args, "iiiLLiO&O&O&O&", &device, &r.type, &r.format, &r.count, &r.length, &r.wave, address,
                        &r.x, address, &r.result, address, &r.codes, address, &r.stream)) {
    return nullptr;
  }
  need_memory(r.x, r.length);
  return launch(device, r, cpu::reduce, gpu::reduce);
}

PyObject* apply(PyObject* args) {
  Map m;
  int device, approximate;
  if (!PyArg_ParseTuple(args, "iipiLO&O&O&", &device, &m.function, &approximate, &m.type, &m.count, address, &m.x,
                        address, &m.out, address, &m.stream)) {
    return nullptr;
  }
  m.approximate = approximate;
  need_memory(m.x, m.count);
  return launch(device, m, cpu::apply, gpu::apply);
}

PyObject* raise(const Error& error) { return PyErr_Format(PyExc_RuntimeError, "%s: %s", error.action, error.cause); }

// The hot path, so it takes no tuple and parses no format.
PyObject* run(PyObject*, PyObject* const* args, Py_ssize_t count) try {
  if (count != 9) return PyErr_Format(PyExc_TypeError, "run() takes a plan and 8 addresses");
  const auto* prepared = static_cast<Prepared*>(PyCapsule_GetPointer(args[0], nullptr));
  void* at[8];
  for (int i = 0; i < 8; ++i) at[i] = PyLong_AsVoidPtr(args[i + 1]);
  if (PyErr_Occurred()) return nullptr;
  const Problem& p = prepared->plan->problem;
  need_memory(at[0], p.k);
  need_memory(at[1], p.k);
  need_memory(at[3], p.bias);
  need_memory(at[4], p.scaled);
  need_memory(at[5], p.scaled);
  {
    const Unlocked unlocked;
    if (prepared->device != kCpu) gpu::use(prepared->device);
    prepared->plan->run(
        {at[0], at[1], at[2], at[3], static_cast<float*>(at[4]), static_cast<float*>(at[5]), at[6], at[7]});
  }
  Py_RETURN_NONE;
} catch (const Error& error) {
  return raise(error);
}

template <PyObject* (*function)(PyObject*)>
PyObject* guarded(PyObject*, PyObject* args) try {
  return function(args);
} catch (const Error& error) {
  return raise(error);
}

PyMethodDef methods[] = {
    {"build_info", guarded<build_info>, METH_NOARGS, "() -> backend, major, minor, archs"},
    {"device_info", guarded<device_info>, METH_VARARGS, "(device) -> name, arch, wave, multiprocessors"},
    {"load_vendor", guarded<load_vendor>, METH_NOARGS, "() -> name"},
    {"plan", guarded<plan>, METH_VARARGS, "(kernel, device, tf32, problem) -> (plan, workspace bytes) or None"},
    {"run", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(run)), METH_FASTCALL,
     "(plan, a, b, out, bias, scale_a, scale_b, workspace, stream)"},
    {"reduce", guarded<reduce>, METH_VARARGS, "(device, dtype, format, rows, length, wave, x, result, codes, stream)"},
    {"apply", guarded<apply>, METH_VARARGS, "(device, function, approximate, dtype, count, x, out, stream)"},
    {"describe", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(describe)), METH_FASTCALL,
     "(exchange, a, b, bias) -> (key, a's address, b's, the bias's) or None"},
    {},
};

PyModuleDef module = {PyModuleDef_HEAD_INIT, "pgemm._core", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace
}  // namespace pgemm

PyMODINIT_FUNC PyInit__core() { return PyModuleDef_Init(&pgemm::module); }
