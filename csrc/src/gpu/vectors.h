// Eight elements at a time, in 16-byte accesses. Indices are multiples of 8, from an address aligned to 16.
#pragma once

#include "gpu/runtime.h"

namespace pgemm::gpu {

struct alignas(16) Vector {
  float at[8];
};

struct alignas(16) Packed {
  uint32_t pairs[4];
};

template <DType type>
__device__ inline Vector unpack(Packed packed) {
  Vector vector;
#pragma unroll
  for (int i = 0; i < 8; ++i) vector.at[i] = from_16(packed.pairs[i / 2] >> i % 2 * 16, type);
  return vector;
}

template <DType type>
__device__ inline Packed pack(const Vector& vector) {
  Packed packed;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    packed.pairs[i] = to_16(vector.at[2 * i], type) | uint32_t(to_16(vector.at[2 * i + 1], type)) << 16;
  }
  return packed;
}

__device__ inline Vector load8(const void* data, DType type, int64_t index) {
  if (type == DType::f32) return static_cast<const Vector*>(data)[index >> 3];
  const Packed packed = static_cast<const Packed*>(data)[index >> 3];
  return type == DType::f16 ? unpack<DType::f16>(packed) : unpack<DType::bf16>(packed);
}

__device__ inline void store8(void* data, DType type, int64_t index, const Vector& vector) {
  if (type == DType::f32) {
    static_cast<Vector*>(data)[index >> 3] = vector;
  } else {
    static_cast<Packed*>(data)[index >> 3] = type == DType::f16 ? pack<DType::f16>(vector) : pack<DType::bf16>(vector);
  }
}

// write(), for eight neighbours in a row whose length is a multiple of 8.
__device__ inline void write8(const Problem& p, const Buffers& io, int64_t batch, int64_t row, int64_t col,
                              Vector sums) {
#pragma unroll
  for (int i = 0; i < 8; ++i) sums.at[i] = linear_part(p, io, batch, row, col + i, sums.at[i]);
  if (p.gelu) {
#pragma unroll
    for (int i = 0; i < 8; ++i) sums.at[i] = gelu(sums.at[i]);
  }
  store8(io.out, p.out, (batch * p.m + row) * p.n + col, sums);
}

}  // namespace pgemm::gpu
