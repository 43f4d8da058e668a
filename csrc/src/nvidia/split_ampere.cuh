// The split product's main loop for sm_80 and later, on mma.sync.
#pragma once

#include "nvidia/split_pack.cuh"

namespace pgemm::gpu {

// Leaves the 128 x 128 sums of `count` panels of a and b in `shared`. Each warp holds 64 x 32.
template <int pitch>
__device__ inline void multiply_panels(const char* a, const char* b, int count, float* shared) {
  constexpr int kStages = 3;
  const auto stage = [=](int step) { return shared_address(shared) + step % kStages * 2 * kPanelBytes; };
  const int row = threadIdx.x / 128 * 64, col = threadIdx.x / 32 % 4 * 32;
  float sums[4][4][4] = {}, cross[4][4][4] = {};
#pragma unroll 1
  for (int step = 1 - kStages; step < count; ++step) {
    await_copies<kStages - 2>();
    __syncthreads();
    if (const int ahead = step + kStages - 1; ahead < count) {
#pragma unroll
      for (int i = 0; i < kPanelBytes / 16 / kSplitThreads; ++i) {
        const int at = (i * kSplitThreads + threadIdx.x) * 16;
        copy_async(stage(ahead) + at, a + int64_t(ahead) * kPanelBytes + at, 16);
        copy_async(stage(ahead) + kPanelBytes + at, b + int64_t(ahead) * kPanelBytes + at, 16);
      }
    }
    commit_copies();
    if (step < 0) continue;

    // The second index is the place in the row: two of highs, then two of lows.
    Fragment of_b[2][4];
#pragma unroll
    for (int i = 0; i < 8; ++i)
      of_b[i / 4][i % 4] = load_fragment<false>(stage(step) + kPanelBytes, col + i / 4 * 16, i % 4 * 16);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      Fragment of_a[4];
#pragma unroll
      for (int k = 0; k < 4; ++k) of_a[k] = load_fragment<false>(stage(step), row + i * 16, k * 16);
      float partial[4][4] = {};
#pragma unroll
      for (int k = 0; k < 2; ++k) {
#pragma unroll
        for (int j = 0; j < 4; ++j) mma<DType::f16>(cross[i][j], of_a[k], of_b[j / 2][k + 2], j % 2);
#pragma unroll
        for (int j = 0; j < 4; ++j) mma<DType::f16>(partial[j], of_a[k], of_b[j / 2][k], j % 2);
#pragma unroll
        for (int j = 0; j < 4; ++j) mma<DType::f16>(cross[i][j], of_a[k + 2], of_b[j / 2][k], j % 2);
      }
#pragma unroll
      for (int j = 0; j < 16; ++j) sums[i][j / 4][j % 4] += partial[j / 4][j % 4];
    }
  }

  __syncthreads();
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    float* total = sums[i / 4][i % 4];
#pragma unroll
    for (int j = 0; j < 4; ++j) total[j] = fmaf(cross[i / 4][i % 4][j], 1.0f / kLowScale, total[j]);
    spill<pitch>(shared + (row + i / 4 * 16) * pitch + col + i % 4 * 8, total);
  }
}

}  // namespace pgemm::gpu
