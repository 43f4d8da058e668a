// out = activation(scale_a * (a @ b) * scale_b + bias), as every kernel sees it.
#pragma once

#include "common/formats.h"

namespace pgemm {

// Strides count elements. a is seen as m x k and b as n x k, so that one routine reads both.
struct Operand {
  DType type;
  int64_t batch_stride, outer_stride, k_stride;
};

// All that a plan may depend on. The output is contiguous, and the bias has its type.
struct Problem {
  int64_t batch, m, n, k;
  Operand a, b;
  DType out;
  bool bias, gelu, scaled, tf32;
  int alignment;  // in bytes, of every address; at most 16
};

// What changes from call to call. Those that the problem lacks are null.
struct Buffers {
  const void *a, *b;
  void* out;
  const void* bias;
  const float *scale_a, *scale_b;  // batch x m and batch x n
  void *workspace, *stream;
};

PGEMM_INLINE int64_t ceil_div(int64_t value, int64_t step) { return (value + step - 1) / step; }

PGEMM_INLINE float gelu(float x) { return 0.5f * x * (1.0f + erff(x * 0.70710678f)); }

PGEMM_INLINE float linear_part(const Problem& p, const Buffers& io, int64_t batch, int64_t row, int64_t col,
                               float sum) {
  // In double, since a huge scale and a tiny one may leave float32's range on the way to an ordinary result.
  if (p.scaled) sum = double(sum) * io.scale_a[batch * p.m + row] * io.scale_b[batch * p.n + col];
  return p.bias ? sum + load(io.bias, p.out, col) : sum;
}

// Applies the epilogue to a finished sum, and stores it.
PGEMM_INLINE void write(const Problem& p, const Buffers& io, int64_t batch, int64_t row, int64_t col, float sum) {
  const float value = linear_part(p, io, batch, row, col, sum);
  store(io.out, p.out, (batch * p.m + row) * p.n + col, p.gelu ? gelu(value) : value);
}

}  // namespace pgemm
