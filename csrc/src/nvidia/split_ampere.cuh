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
  // With the swizzle, 16 further along k is an exclusive or with 32 bytes.
  const uint32_t a_offset = pinned(fragment_offset(Side::a, row, 0)),
                 b_offset = pinned(fragment_offset(Side::b, col, 0));
  float sums[4][4][4] = {}, cross[4][4][4] = {};
  // A quarter of both panels. Past the last panel it writes zeros, which spares the loop a branch.
  const auto fetch = [&](int step, int quarter) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int at = (quarter * kSplitThreads + threadIdx.x) * 16;
      copy_async(stage(step) + i * kPanelBytes + at, (i ? b : a) + int64_t(step) * kPanelBytes + at, step >= count);
    }
    if (quarter == 3) commit_copies();
  };
#pragma unroll 1
  for (int i = 0; i < 4 * (kStages - 1); ++i) fetch(i / 4, i % 4);

#pragma unroll 1
  for (int step = 0; step < count; ++step) {
    await_copies<kStages - 2>();
    __syncthreads();
    // The second index is the place in the row: two of highs, then two of lows.
    Fragment of_b[2][4];
#pragma unroll
    for (int i = 0; i < 8; ++i)
      of_b[i / 4][i % 4] =
          load_fragment<false>(stage(step) + kPanelBytes + i / 4 * 16 * kRowBytes + (b_offset ^ i % 4 * 32));
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      Fragment of_a[4];
#pragma unroll
      for (int k = 0; k < 4; ++k)
        of_a[k] = load_fragment<false>(stage(step) + i * 16 * kRowBytes + (a_offset ^ k * 32));
      fetch(step + kStages - 1, i);  // spread out, so that the tensor cores never wait for all of it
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

  await_copies<0>();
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
