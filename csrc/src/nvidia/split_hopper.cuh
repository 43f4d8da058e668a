// The split product's main loop for sm_90a, on wgmma and bulk copies.
#pragma once

#include "nvidia/split_pack.cuh"

namespace pgemm::gpu {

#define PGEMM_EIGHT(d, i)                                                                                     \
  "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), \
      "+f"(d[i + 7])
#define PGEMM_ALL(d)                                                                                \
  PGEMM_EIGHT(d, 0), PGEMM_EIGHT(d, 8), PGEMM_EIGHT(d, 16), PGEMM_EIGHT(d, 24), PGEMM_EIGHT(d, 32), \
      PGEMM_EIGHT(d, 40), PGEMM_EIGHT(d, 48), PGEMM_EIGHT(d, 56)

// A matrix in shared memory with the 128-byte swizzle, and 1024 bytes from one group of eight rows to the next.
__device__ inline uint64_t descriptor(uint32_t address) {
  return 1ull << 62 | uint64_t(1024 >> 4) << 32 | 1 << 16 | (address & 0x3ffff) >> 4;
}

// Starts d = a b, plus d if `add`, for 64 x 128 x 16.
__device__ inline void wgmma(float (&d)[64], uint64_t a, uint64_t b, bool add) {
  asm volatile(
      "{ .reg .pred add; setp.ne.b32 add, %66, 0; wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 "
      "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"
      "%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,"
      "%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63}, "
      "%64, %65, add, 1, 1, 0, 0; }"
      : PGEMM_ALL(d)
      : "l"(a), "l"(b), "r"(int(add)));
}

// Naming `ready` keeps the compiler from reading it any sooner.
template <int pending>
__device__ inline void await_wgmma(float (&ready)[64]) {
  asm volatile("wgmma.wait_group.sync.aligned %64;" : PGEMM_ALL(ready) : "n"(pending) : "memory");
}

#undef PGEMM_ALL
#undef PGEMM_EIGHT

__device__ inline void copy_bulk(uint32_t target, const char* source, int bytes, uint32_t barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(target),
               "l"(source), "r"(bytes), "r"(barrier)
               : "memory");
}

__device__ inline void await_barrier(uint32_t barrier, int parity) {
  asm volatile(
      "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }" ::"r"(
          barrier),
      "r"(parity)
      : "memory");
}

// Leaves the 128 x 128 sums of `count` panels of a and b in `shared`. Each group of four warps holds 64 x 128.
template <int pitch>
__device__ inline void multiply_panels(const char* a, const char* b, int count, float* shared) {
  constexpr int kStages = 3, kPair = 2 * kPanelBytes, kWarps = kSplitThreads / 32;
  __shared__ uint64_t filled[kStages];
  __shared__ unsigned finished[kStages];
  const int steps = count / 2;
  const auto stage = [=](int step) { return shared_address(shared) + step % kStages * 2 * kPair; };
  const auto fill = [=](int step) {
    const uint32_t barrier = shared_address(&filled[step % kStages]);
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "n"(2 * kPair) : "memory");
    copy_bulk(stage(step), a + int64_t(step) * kPair, kPair, barrier);
    copy_bulk(stage(step) + kPair, b + int64_t(step) * kPair, kPair, barrier);
  };
  if (threadIdx.x < kStages) {
    finished[threadIdx.x] = 0;
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(&filled[threadIdx.x])) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int step = 0; step < min(steps, kStages); ++step) fill(step);
  }

  const int group =
      __shfl_sync(0xffffffff, threadIdx.x / 128, 0);  // through a shuffle, so that it is known to be uniform
  float sums[64] = {}, cross[64] = {}, partial[64] = {};
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    await_barrier(shared_address(&filled[step % kStages]), step / kStages % 2);
    const uint64_t of_a = descriptor(stage(step) + group * 64 * kRowBytes), of_b = descriptor(stage(step) + kPair);
    // Descriptors count 16 bytes: the highs of the k-th 16 columns start here, and their lows 4 further on.
    const auto high = [](int k) { return k / 2 * (kPanelBytes / 16) + k % 2 * 2; };
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int k = 0; k < 4; ++k) wgmma(partial, of_a + high(k), of_b + high(k), k > 0);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      wgmma(cross, of_a + high(k), of_b + high(k) + 4, true);
      wgmma(cross, of_a + high(k) + 4, of_b + high(k), true);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    await_wgmma<1>(partial);

    // The previous step's cross terms are done too. The last warp to get here refills their stage, so none waits.
    if (threadIdx.x % 32 == 0 && step > 0 && step + kStages - 1 < steps &&
        atomicAdd(&finished[(step - 1) % kStages], 1) % kWarps == kWarps - 1) {
      fill(step + kStages - 1);
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 64; ++i) sums[i] += partial[i];
  }

  await_wgmma<0>(cross);
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 64; ++i) sums[i] = fmaf(cross[i], 1.0f / kLowScale, sums[i]);
#pragma unroll
  for (int i = 0; i < 16; ++i) spill<pitch>(shared + threadIdx.x / 32 * 16 * pitch + i * 8, sums + 4 * i);
}

}  // namespace pgemm::gpu
