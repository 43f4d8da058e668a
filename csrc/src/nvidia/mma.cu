// float16 and bfloat16 on tensor cores, for products so small that the cost of the call is most of their time.
#include "gpu/tiles.h"
#include "gpu/vectors.h"
#include "nvidia/ampere.cuh"

namespace pgemm::gpu {
namespace {

constexpr int kThreads = 256, kStages = 4;
constexpr int kPanelBytes = kTile * kRowBytes, kSharedBytes = kStages * 2 * kPanelBytes;

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800

constexpr int kPitch = kTile + 8;

// Copies 64 x 64 panels of one operand as they lie in memory, whichever way round that is.
struct Copier {
  __device__ Copier(const void* data, const Operand& operand, int64_t batch, int64_t first, int64_t extent, int k)
      : origin(data), transposed(operand.k_stride != 1) {
    const int row = threadIdx.x / 8, col = threadIdx.x % 8 * 8;
    leading = transposed ? operand.k_stride : operand.outer_stride;
    advance = kTile * operand.k_stride;
    source = static_cast<const uint16_t*>(data) + batch * operand.batch_stride + first * operand.outer_stride +
             row * leading + col;
    rows_left = (transposed ? k : int(extent - first)) - row;
    cols_left = (transposed ? int(extent - first) : k) - col;
  }

  __device__ void copy(uint32_t panel) {
#pragma unroll
    for (int row = 0; row < kTile; row += kThreads / 8) {
      const int bytes = row < rows_left ? 2 * min(max(cols_left, 0), 8) : 0;
      copy_async(panel + swizzled(row + threadIdx.x / 8, threadIdx.x % 8), bytes ? source + row * leading : origin,
                 bytes);
    }
    source += advance;
    rows_left -= transposed ? kTile : 0;
    cols_left -= transposed ? 0 : kTile;
  }

  // This warp's 32 x 32 of a panel.
  template <bool across>
  __device__ static void read(Fragment (&fragments)[4], uint32_t panel, int outer, int k) {
#pragma unroll
    for (int i = 0; i < 4; ++i) fragments[i] = load_fragment<across>(panel, outer + i % 2 * 16, k + i / 2 * 16);
  }

  __device__ void read(Fragment (&fragments)[4], uint32_t panel, int outer, int k) const {
    transposed ? read<true>(fragments, panel, outer, k) : read<false>(fragments, panel, outer, k);
  }

  const void* origin;
  const uint16_t* source;
  int64_t leading, advance;
  int rows_left, cols_left;
  bool transposed;
};

#endif

// Four warps cover the tile, and four more take the other half of each panel's k.
template <DType type>
__global__ __launch_bounds__(kThreads) void mma_gemm(Problem p, Buffers io) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  extern __shared__ __align__(128) float shared[];
  const auto [batch, top, left] = tile_of_block(p);
  const int warp = threadIdx.x / 32, row = warp / 2 % 2 * 32, col = warp % 2 * 32, half = warp / 4;
  const auto stage = [](int step) { return shared_address(shared) + unsigned(step) % kStages * 2 * kPanelBytes; };
  const int steps = ceil_div(p.k, kTile);
  Copier a(io.a, p.a, batch, top, p.m, p.k), b(io.b, p.b, batch, left, p.n, p.k);

  float sums[2][4][4] = {};
#pragma unroll 1
  for (int step = 1 - kStages; step < steps; ++step) {
    await_copies<kStages - 2>();
    __syncthreads();
    if (step + kStages - 1 < steps) {
      a.copy(stage(step - 1));
      b.copy(stage(step - 1) + kPanelBytes);
    }
    commit_copies();
    if (step < 0) continue;
    Fragment of_a[4], of_b[4];
    a.read(of_a, stage(step), row, half * 32);
    b.read(of_b, stage(step) + kPanelBytes, col, half * 32);
#pragma unroll
    for (int i = 0; i < 16; ++i) mma<type>(sums[i / 4 % 2][i % 4], of_a[i / 4], of_b[i / 8 * 2 + i / 2 % 2], i % 2);
  }

  __syncthreads();
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    spill<kPitch>(shared + (half * kTile + row + i / 4 * 16) * kPitch + col + i % 4 * 8, sums[i / 4][i % 4]);
  }
  __syncthreads();
  p.out = type, p.scaled = false;  // true already; saying so trims the code
  const float* other = shared + kTile * kPitch;
  if (p.n % 8 == 0) {
#pragma unroll 1
    for (int i = threadIdx.x * 8; i < kTile * kTile; i += kThreads * 8) {
      const int at = i / kTile * kPitch + i % kTile;
      Vector total = load8(shared, DType::f32, at);
      const Vector rest = load8(other, DType::f32, at);
#pragma unroll
      for (int j = 0; j < 8; ++j) total.at[j] += rest.at[j];
      if (top + i / kTile < p.m && left + i % kTile < p.n)
        write8(p, io, batch, top + i / kTile, left + i % kTile, total);
    }
  } else if (left + threadIdx.x % kTile < p.n) {
#pragma unroll 1
    for (int i = threadIdx.x / kTile; i < kTile && top + i < p.m; i += kThreads / kTile) {
      const int at = i * kPitch + threadIdx.x % kTile;
      write(p, io, batch, top + i, left + threadIdx.x % kTile, shared[at] + other[at]);
    }
  }
#endif
}

auto kernel_for(const Problem& p) { return p.out == DType::f16 ? mma_gemm<DType::f16> : mma_gemm<DType::bf16>; }

struct MmaPlan : Plan {
  using Plan::Plan;

  void run(const Buffers& io) const override {
    kernel_for(problem)<<<tile_count(problem), kThreads, kSharedBytes, Stream(io.stream)>>>(problem, io);
    check_launch();
  }
};

// Every row of the operand must start on a multiple of 16 bytes.
bool copyable(const Operand& operand) {
  if (operand.k_stride != 1 && operand.outer_stride != 1) return false;
  return operand.batch_stride % 8 == 0 && (operand.k_stride == 1 ? operand.outer_stride : operand.k_stride) % 8 == 0;
}

}  // namespace

Plan* plan_mma(const Problem& p) {
  if (size_of(p.a.type) != 2 || p.alignment < 16 || !copyable(p.a) || !copyable(p.b)) return nullptr;
  if (!built_for_ampere(kernel_for(p))) return nullptr;
  allow_shared(kernel_for(p), kSharedBytes);
  return new MmaPlan(p);
}

}  // namespace pgemm::gpu
