// float32 as three float16 products: high * high + (high * low + low * high) / 2^11.
//
// Tensor cores truncate as they add, so high * high leaves them every 32 or 64 of k and is summed outside.
// A result that float16's range may have spoilt, or that is not a number, is computed again in plain float32.
#include "gpu/tiles.h"
#include "nvidia/split_pack.cuh"

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
#include "nvidia/split_hopper.cuh"
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#include "nvidia/split_ampere.cuh"
#endif

namespace pgemm::gpu {
namespace {

constexpr int kMinDepth = 128;  // under this, a pair's 22 bits are more error than a float32 sum has
// With `lines`, the first is just the 99 KB that sm_86 allows.
constexpr int kAmpereShared = 6 * kPanelBytes, kHopperShared = 12 * kPanelBytes;

// What the epilogue needs of a row of a or a column of b.
struct Line {
  int shift;
  float faint, mass;  // both as the most that they can cost a sum, over the share of it that may be lost
};

__global__ __launch_bounds__(kSplitThreads, 1) void split_gemm(Problem p, Buffers io, Halves a, Halves b, int* damage) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  constexpr int kPitch = kSplitTile + 8, kBand = 12;
  extern __shared__ __align__(1024) float shared[];
  __shared__ Line lines[2 * kSplitTile];  // the rows, then the columns

  // Blocks walk down bands of rows, so that those that run together share their panels in the cache.
  const unsigned down = a.rows / kSplitTile, across = b.rows / kSplitTile;
  const unsigned batch = blockIdx.x / (down * across), within = blockIdx.x % (down * across);
  const unsigned band = within / (kBand * across) * kBand, height = min(down - band, kBand),
                 rest = within - band * across;
  const int64_t top = (band + rest % height) * kSplitTile, left = rest / height * kSplitTile;
  const int64_t a_line = batch * a.rows + top, b_line = batch * b.rows + left;

  // A faint element is off by at most 2^-34. Each of its partners is under 2^15, and together they are under the
  // other side's mass. A sum is trusted if that leaves it within sqrt(k) * 2^-24, as rounding in float32 would.
  const RowFacts facts =
      threadIdx.x < kSplitTile ? a.facts[a_line + threadIdx.x] : b.facts[b_line + threadIdx.x - kSplitTile];
  const float weight = 0x1p-10f * rsqrtf(p.k);
  lines[threadIdx.x] = {shift_for(facts.peak), facts.faint * 0x1p15f * weight, facts.mass * weight};

  multiply_panels<kPitch>(a.panels + a_line * a.depth * 4, b.panels + b_line * b.depth * 4, a.depth / kPanelDepth,
                          shared);
  __syncthreads();

  const int col = threadIdx.x % kSplitTile, rows = min(p.m - top, int64_t(kSplitTile));
  if (left + col >= p.n) return;
  p.out = DType::f32, p.scaled = false;  // true already; saying so trims the code
  const Line of_b = lines[kSplitTile + col];
#pragma unroll 4
  for (int row = threadIdx.x / kSplitTile; row < rows; row += kSplitThreads / kSplitTile) {
    const float sum = shared[row * kPitch + col];
    const Line of_a = lines[row];
    const bool trusted = fabsf(sum) >= fminf(of_a.faint, of_b.mass) + fminf(of_b.faint, of_a.mass);
    if (!trusted) {
      const int64_t tile_row = batch * ceil_div(p.m, kTile) + (top + row) / kTile;
      atomicAdd(&damage[tile_row * ceil_div(p.n, kTile) + (left + col) / kTile], 1);
    }
    write(p, io, batch, top + row, left + col, trusted ? ldexpf(sum, -of_a.shift - of_b.shift) : from_bits(kNan));
  }
#endif
}

// In a lightly damaged tile, each result that was marked with NaN gets a dot product by the whole block.
__global__ __launch_bounds__(kSplitThreads) void repair_results(Problem p, Buffers io, const int* damage) {
  __shared__ uint16_t marked[kTile * kTile];
  __shared__ int count;
  __shared__ float partial[kSplitThreads];
  if (damage[blockIdx.x] == 0 || damage[blockIdx.x] > kLightDamage) return;
  const auto [batch, top, left] = tile_of_block(p);
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
#pragma unroll 1
  for (int i = threadIdx.x; i < kTile * kTile; i += kSplitThreads) {
    const int64_t row = top + i / kTile, col = left + i % kTile;
    if (row < p.m && col < p.n && isnan(load(io.out, DType::f32, (batch * p.m + row) * p.n + col))) {
      marked[atomicAdd(&count, 1)] = i;
    }
  }
  __syncthreads();

#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    const int64_t row = top + marked[i] / kTile, col = left + marked[i] % kTile;
    const float* a = static_cast<const float*>(io.a) + batch * p.a.batch_stride + row * p.a.outer_stride;
    const float* b = static_cast<const float*>(io.b) + batch * p.b.batch_stride + col * p.b.outer_stride;
    float sum = 0.0f;
#pragma unroll 8
    for (int64_t k = threadIdx.x; k < p.k; k += kSplitThreads)
      sum = fmaf(a[k * p.a.k_stride], b[k * p.b.k_stride], sum);
#pragma unroll 1
    for (int half = kSplitThreads / 2; half > 0; half /= 2) {
      partial[threadIdx.x] = sum;
      __syncthreads();
      sum += partial[threadIdx.x ^ half];
      __syncthreads();
    }
    if (threadIdx.x == 0) write(p, io, batch, row, col, sum);
  }
}

// The workspace holds the panels of a and of b, and then what starts at zero: their rows' facts, and the damage.
struct SplitPlan : Plan {
  SplitPlan(const Problem& p, int shared_bytes)
      : Plan(p),
        shared_bytes(shared_bytes),
        a_rows(ceil_div(p.m, kSplitTile) * kSplitTile),
        b_rows(ceil_div(p.n, kSplitTile) * kSplitTile),
        depth(ceil_div(p.k, kPackTile) * kPackTile),
        panel_bytes(p.batch * (a_rows + b_rows) * depth * 4) {
    workspace = panel_bytes + p.batch * (a_rows + b_rows) * sizeof(RowFacts) + tile_count(p) * sizeof(int);
  }

  void split(const void* data, const Operand& operand, int64_t extent, const Halves& halves, Stream stream) const {
    const unsigned blocks = grid_size(problem.batch * halves.rows * depth / (kPackTile * kPackTile));
    const auto* values = static_cast<const float*>(data);
    split_operand<false><<<blocks, kSplitThreads, 0, stream>>>(values, operand, extent, problem.k, halves);
    split_operand<true><<<blocks, kSplitThreads, 0, stream>>>(values, operand, extent, problem.k, halves);
  }

  void run(const Buffers& io) const override {
    const Problem& p = problem;
    const Stream stream = Stream(io.stream);
    char* panels = static_cast<char*>(io.workspace);
    const Halves a{a_rows, depth, panels, reinterpret_cast<RowFacts*>(panels + panel_bytes)};
    const Halves b{b_rows, depth, panels + p.batch * a_rows * depth * 4, a.facts + p.batch * a_rows};
    int* damage = reinterpret_cast<int*>(b.facts + p.batch * b_rows);

    check(cudaMemsetAsync(a.facts, 0, workspace - panel_bytes, stream), "the workspace could not be cleared");
    split(io.a, p.a, p.m, a, stream);
    split(io.b, p.b, p.n, b, stream);
    const unsigned blocks = grid_size(p.batch * (a_rows / kSplitTile) * (b_rows / kSplitTile));
    split_gemm<<<blocks, kSplitThreads, shared_bytes, stream>>>(p, io, a, b, damage);
    repair_results<<<tile_count(p), kSplitThreads, 0, stream>>>(p, io, damage);
    run_tiled(p, io, damage);
  }

  const int shared_bytes;
  const int64_t a_rows, b_rows, depth, panel_bytes;
};

}  // namespace

Plan* plan_split(int device, const Problem& p) {
  if (p.a.type != DType::f32 || p.k < kMinDepth || !built_for_ampere(split_gemm)) return nullptr;
  int major;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device), "no usable device");
  const int shared_bytes = major == 9 ? kHopperShared : kAmpereShared;
  allow_shared(split_gemm, shared_bytes);
  return new SplitPlan(p, shared_bytes);
}

}  // namespace pgemm::gpu
