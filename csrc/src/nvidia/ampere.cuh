// The instructions of sm_80 and later that the tensor-core kernels use.
#pragma once

#include "common/formats.h"

namespace pgemm::gpu {

// Shared tiles have rows of 128 bytes, whose 16-byte chunks are permuted so that a column spans all banks.
// It is also the layout that wgmma calls the 128-byte swizzle.
constexpr int kRowBytes = 128;
__device__ inline int swizzled(int row, int chunk) { return row * kRowBytes + (chunk ^ (row & 7)) * 16; }

__device__ inline uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800

// Copies `bytes` and fills the rest of the 16 with zeros.
__device__ inline void copy_async(uint32_t target, const void* source, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(bytes) : "memory");
}

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int pending>
__device__ inline void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

// A 16 x 16 block of 16-bit values, in the order that mma wants for its first operand.
struct Fragment {
  uint32_t r[4];
};

// From a tile whose rows run along k, or if `transposed`, across it.
template <bool transposed>
__device__ inline Fragment load_fragment(uint32_t tile, int outer, int k) {
  const int lane = threadIdx.x % 32;
  outer += lane & 8, k += lane / 16 * 8;
  Fragment f;
  if (transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(f.r[0]), "=r"(f.r[1]), "=r"(f.r[2]), "=r"(f.r[3])
                 : "r"(tile + swizzled(k + lane % 8, outer / 8)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(f.r[0]), "=r"(f.r[1]), "=r"(f.r[2]), "=r"(f.r[3])
                 : "r"(tile + swizzled(outer + lane % 8, k / 8)));
  }
  return f;
}

// sums[0..3] += a times the first or second eight columns of b.
template <DType type>
__device__ inline void mma(float* sums, const Fragment& a, const Fragment& b, int half) {
#define PGEMM_MMA(types)                                                                                          \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." types ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                                \
      : "r"(a.r[0]), "r"(a.r[1]), "r"(a.r[2]), "r"(a.r[3]), "r"(b.r[half]), "r"(b.r[half + 2]))
  if (type == DType::f16) {
    PGEMM_MMA("f16.f16");
  } else {
    PGEMM_MMA("bf16.bf16");
  }
#undef PGEMM_MMA
}

// Puts the sums of one mma, a 16 x 8 block, in their places in a row-major tile.
template <int pitch>
__device__ inline void spill(float* corner, const float* sums) {
  float* own = corner + threadIdx.x % 32 / 4 * pitch + threadIdx.x % 4 * 2;
  *reinterpret_cast<float2*>(own) = {sums[0], sums[1]};
  *reinterpret_cast<float2*>(own + 8 * pitch) = {sums[2], sums[3]};
}

#endif

}  // namespace pgemm::gpu
