// Kernels that map each element to one element.
#include "gpu/vectors.h"

namespace pgemm::gpu {
namespace {

constexpr int kThreads = 256;
constexpr float kLowestHalf = -65504.0f;

__device__ int64_t thread_index() { return int64_t(blockIdx.x) * kThreads + threadIdx.x; }

// A thread takes `width` elements: 8, or 1 where rows don't divide by 8.
__global__ __launch_bounds__(kThreads) void finish_sums(Problem p, Buffers io, const void* sums, DType type,
                                                        int width) {
  const int64_t index = thread_index() * width;
  if (index >= p.batch * p.m * p.n) return;
  const int64_t line = index / p.n, batch = line / p.m;
  if (width == 8) {
    write8(p, io, batch, line - batch * p.m, index - line * p.n, load8(sums, type, index));
  } else {
    write(p, io, batch, line - batch * p.m, index - line * p.n, load(sums, type, index));
  }
}

template <Function function>
__device__ void evaluate8(bool approximate, Vector& vector) {
  if (approximate) {
#pragma unroll
    for (float& value : vector.at) value = evaluate(function, true, value);
  } else {
#pragma unroll
    for (float& value : vector.at) value = evaluate(function, false, value);
  }
}

template <Function function>
__global__ __launch_bounds__(kThreads) void map_values(Map map) {
  const int64_t whole = map.count / 8, thread = thread_index();
  const int64_t index = thread < whole ? thread * 8 : thread + whole * 7;  // the last few get a thread each
  if (index >= map.count) return;
  Vector vector = thread < whole ? load8(map.x, map.type, index) : Vector{{load(map.x, map.type, index)}};
  if (function == Function::gelu && map.type == DType::f16) {
    // The vendor's BLAS stores a sum under float16's range as -inf, whose GELU would be NaN and not zero.
#pragma unroll
    for (float& value : vector.at) value = value < kLowestHalf ? kLowestHalf : value;
  }
  evaluate8<function>(map.approximate, vector);
  thread < whole ? store8(map.out, map.type, index, vector) : store(map.out, map.type, index, vector.at[0]);
}

}  // namespace

void finish(const Problem& p, const Buffers& io, const void* sums, DType type) {
  const int64_t count = p.batch * p.m * p.n;
  if (!p.bias && !p.scaled) return apply({Function::gelu, false, type, count, sums, io.out, io.stream});
  const int width = p.n % 8 ? 1 : 8;
  finish_sums<<<grid_size(ceil_div(count / width, kThreads)), kThreads, 0, Stream(io.stream)>>>(p, io, sums, type,
                                                                                                width);
  check_launch();
}

void apply(const Map& map) {
  static void (*const kernels[])(Map) = {
      map_values<Function::erf>,  map_values<Function::exp>,  map_values<Function::exp2>, map_values<Function::expm1>,
      map_values<Function::cbrt>, map_values<Function::tanh>, map_values<Function::gelu>};
  const unsigned blocks = grid_size(ceil_div(map.count / 8 + map.count % 8, kThreads));
  kernels[int(map.function)]<<<blocks, kThreads, 0, Stream(map.stream)>>>(map);
  check_launch();
}

}  // namespace pgemm::gpu
