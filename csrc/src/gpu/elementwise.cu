// Kernels that map each element to one element.
#include "gpu/runtime.h"

namespace pgemm::gpu {
namespace {

constexpr int kThreads = 256;

__global__ __launch_bounds__(kThreads) void finish_sums(Problem p, Buffers io, const void* sums, DType type) {
  const int64_t index = int64_t(blockIdx.x) * kThreads + threadIdx.x, line = index / p.n;
  if (line < p.batch * p.m) write(p, io, line / p.m, line % p.m, index % p.n, load(sums, type, index));
}

}  // namespace

void finish(const Problem& p, const Buffers& io, const void* sums, DType type) {
  finish_sums<<<grid_size(ceil_div(p.batch * p.m * p.n, kThreads)), kThreads, 0, Stream(io.stream)>>>(p, io, sums,
                                                                                                      type);
  check_launch();
}

}  // namespace pgemm::gpu
