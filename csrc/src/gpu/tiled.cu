// The portable product: any format, any strides, on CUDA and HIP. TF32 uses NVIDIA's tensor cores.
#include "gpu/tiles.h"

namespace pgemm::gpu {
namespace {

constexpr int kDepth = 16, kThreads = 256;
constexpr int kPitch = kTile + 8;  // spreads a tensor-core fragment over all banks
using Panel = float[kDepth][kPitch];

// A thread's four elements of each panel of one operand. Neighbouring threads follow the smaller stride.
struct Reader {
  __device__ Reader(const Operand& operand, int64_t batch, int64_t first, int64_t extent) {
    const bool along_k = operand.k_stride < operand.outer_stride;
    k = along_k ? threadIdx.x % kDepth : threadIdx.x / kDepth;
    outer = along_k ? threadIdx.x / kDepth : threadIdx.x % kDepth;
    index = batch * operand.batch_stride + (first + outer) * operand.outer_stride + k * operand.k_stride;
    left = int(extent - first - outer);
  }

  __device__ void fetch(const void* data, const Operand& operand, int64_t depth_left) {
    const int valid = k < depth_left ? left : 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      values[i] = 16 * i < valid ? load_any(data, operand.type, index + 16 * i * operand.outer_stride) : 0.0f;
    }
    index += kDepth * operand.k_stride;
  }

  __device__ void put(Panel& panel) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) panel[k][outer + 16 * i] = values[i];
  }

  int k, outer, left;
  int64_t index;
  float values[4];
};

// Each thread holds a 4 x 4 patch.
__device__ void multiply(const Panel& a, const Panel& b, float (&sums)[16]) {
  const int row = threadIdx.x / 16 * 4, col = threadIdx.x % 16 * 4;
#pragma unroll 4
  for (int k = 0; k < kDepth; ++k) {
#pragma unroll
    for (int i = 0; i < 16; ++i) sums[i] = fmaf(a[k][row + i / 4], b[k][col + i % 4], sums[i]);
  }
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define PGEMM_TF32_CORES

__device__ uint32_t to_tf32(float value) {
  uint32_t bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}

// Each warp holds 16 x 32, as four fragments.
__device__ void multiply_tf32(const Panel& a, const Panel& b, float (&sums)[16]) {
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int row = warp / 2 * 16 + lane / 4, col = warp % 2 * 32 + lane / 4;
#pragma unroll
  for (int step = 0; step < kDepth; step += 8) {
    const int k = step + lane % 4;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
          : "+f"(sums[4 * j]), "+f"(sums[4 * j + 1]), "+f"(sums[4 * j + 2]), "+f"(sums[4 * j + 3])
          : "r"(to_tf32(a[k][row])), "r"(to_tf32(a[k][row + 8])), "r"(to_tf32(a[k + 4][row])),
            "r"(to_tf32(a[k + 4][row + 8])), "r"(to_tf32(b[k][col + 8 * j])), "r"(to_tf32(b[k + 4][col + 8 * j])));
    }
  }
}
#endif

// Where in the tile a thread's i-th sum belongs.
__device__ int place(int i, bool tf32) {
#if defined(PGEMM_TF32_CORES)
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  if (tf32)
    return (warp / 2 * 16 + lane / 4 + i / 2 % 2 * 8) * kTile + warp % 2 * 32 + i / 4 * 8 + lane % 4 * 2 + i % 2;
#endif
  return (threadIdx.x / 16 * 4 + i / 4) * kTile + threadIdx.x % 16 * 4 + i % 4;
}

__global__ __launch_bounds__(kThreads) void tiled_gemm(Problem p, Buffers io, const int* damage) {
  if (damage && damage[blockIdx.x] <= kLightDamage) return;
  alignas(16) __shared__ Panel a_panel, b_panel;
  __shared__ float tile[kTile * kTile];
  const auto [batch, top, left] = tile_of_block(p);

  Reader a(p.a, batch, top, p.m), b(p.b, batch, left, p.n);
  float sums[16] = {};
  // One round more than there are panels: each round fetches the next panel while it multiplies the last.
  for (int64_t depth_left = p.k; depth_left > -kDepth; depth_left -= kDepth) {
    a.fetch(io.a, p.a, depth_left);
    b.fetch(io.b, p.b, depth_left);
    if (depth_left != p.k) {
      float partial[16] = {};  // summing in two levels keeps the error under that of one long chain
#if defined(PGEMM_TF32_CORES)
      p.tf32 ? multiply_tf32(a_panel, b_panel, partial) : multiply(a_panel, b_panel, partial);
#else
      multiply(a_panel, b_panel, partial);
#endif
#pragma unroll
      for (int i = 0; i < 16; ++i) sums[i] += partial[i];
    }
    __syncthreads();
    a.put(a_panel);
    b.put(b_panel);
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < 16; ++i) tile[place(i, p.tf32)] = sums[i];
  __syncthreads();
#pragma unroll 1
  for (int i = threadIdx.x; i < kTile * kTile; i += kThreads) {
    const int64_t row = top + i / kTile, col = left + i % kTile;
    if (row < p.m && col < p.n) write(p, io, batch, row, col, tile[i]);
  }
}

struct TiledPlan : Plan {
  using Plan::Plan;

  void run(const Buffers& io) const override { run_tiled(problem, io, nullptr); }
};

}  // namespace

void run_tiled(const Problem& problem, const Buffers& io, const int* damage) {
  tiled_gemm<<<tile_count(problem), kThreads, 0, Stream(io.stream)>>>(problem, io, damage);
  check_launch();
}

Plan* plan_tiled(const Problem& problem) {
#if defined(USE_ROCM)
  if (problem.tf32) return nullptr;
#else
  if (problem.tf32 && !built_for_ampere(tiled_gemm)) return nullptr;
#endif
  return new TiledPlan(problem);
}

}  // namespace pgemm::gpu
