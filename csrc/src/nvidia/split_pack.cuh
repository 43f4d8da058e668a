// Turns a float32 operand into pairs of float16: x * 2^shift = high + low / 2^11, with one shift for each row.
#pragma once

#include "gpu/vectors.h"
#include "nvidia/ampere.cuh"

namespace pgemm::gpu {

// A panel is 128 rows by 32 of k, stored as the product wants it in shared memory: in each row, 32 highs, then 32 lows.
constexpr int kSplitTile = 128, kPanelDepth = 32, kPanelBytes = kSplitTile * kRowBytes;
constexpr int kPackTile = 64, kSplitThreads = 256;
constexpr float kLowScale = 2048.0f;

struct RowFacts {
  uint32_t peak;
  int faint;                // elements so far under the peak that their pair holds fewer than 22 bits
  unsigned long long mass;  // the sum of the shifted magnitudes, rounded up: in integers, order can't change it
};

struct Halves {
  int64_t rows, depth;  // of each batch, padded to whole panels and to an even number of them
  char* panels;         // [batch][rows / 128][depth / 32]
  RowFacts* facts;      // [batch][rows]
};

// Brings the row's peak into [2^14, 2^15), the top of float16's range that can't round up to infinity.
__device__ inline int shift_for(uint32_t peak) {
  return peak == 0 || peak >= kInfinity ? 0 : 14 - ilogbf(from_bits(peak));
}

// Runs twice: first it finds the rows' peaks, and then it packs.
template <bool packing>
__global__ __launch_bounds__(kSplitThreads) void split_operand(const float* data, Operand operand, int64_t extent,
                                                               int64_t k, Halves halves) {
  __shared__ float tile[kPackTile][kPackTile + 1];
  // The second run goes backwards, to meet what the first left in the cache.
  const unsigned block = packing ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const unsigned across = halves.depth / kPackTile, down = halves.rows / kPackTile, within = block % (across * down);
  const bool along_k = operand.k_stride == 1;
  const int64_t batch = block / (across * down);
  const int64_t top = (along_k ? within / across : within % down) * kPackTile;
  const int64_t start = (along_k ? within % across : within / down) * kPackTile;

  const int fast = threadIdx.x % kPackTile, slow = threadIdx.x / kPackTile;
  const int first_row = along_k ? slow : fast, first_k = along_k ? fast : slow;
  const float* source = data + batch * operand.batch_stride + (top + first_row) * operand.outer_stride +
                        (start + first_k) * operand.k_stride;
  const int64_t stride = along_k ? operand.outer_stride : operand.k_stride;
  const int rows_left = extent - top - first_row, k_left = k - start - first_k;
  const int valid = rows_left <= 0 || k_left <= 0 ? 0 : along_k ? rows_left : k_left;
  float values[16];
#pragma unroll
  for (int i = 0; i < 16; ++i) values[i] = 4 * i < valid ? source[4 * i * stride] : 0.0f;
#pragma unroll
  for (int i = 0; i < 16; ++i) (&tile[first_row][first_k])[4 * i * (along_k ? kPackTile + 1 : 1)] = values[i];
  __syncthreads();

  // Four threads share a row, each with eight elements of both panels.
  const int row = threadIdx.x / 4, chunk = threadIdx.x % 4;
  const int64_t line = batch * halves.rows + top + row;
  RowFacts& facts = halves.facts[line];
#pragma unroll
  for (int i = 0; i < 16; ++i) values[i] = tile[row][i / 8 * kPanelDepth + chunk * 8 + i % 8];

  if (!packing) {
    uint32_t peak = 0;
#pragma unroll
    for (float value : values) peak = larger(peak, magnitude(value));
    for (int offset = 1; offset < 4; offset *= 2) peak = larger(peak, __shfl_xor_sync(0xffffffff, peak, offset));
    if (chunk == 0) atomicMax(&facts.peak, peak);
    return;
  }

  // Two factors, since the shift of a subnormal row is beyond the range of one.
  const int shift = shift_for(facts.peak);
  const float first = from_bits((127 + shift / 2) << 23), second = from_bits((127 + shift - shift / 2) << 23);
  char* panel = halves.panels + (line / kSplitTile * (halves.depth / kPanelDepth) + start / kPanelDepth) * kPanelBytes;
  int faint = 0;
  float mass = 0.0f;
#pragma unroll
  for (int part = 0; part < 2; ++part, panel += kPanelBytes) {
    Vector high, low;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float value = values[8 * part + i], scaled = value * first * second;
      faint += value != 0.0f && fabsf(scaled) < 0x1p-14f;
      mass += fabsf(scaled);
      high.at[i] = scaled;
      low.at[i] = (scaled - from_f16(to_f16(scaled))) * kLowScale;
    }
    *reinterpret_cast<Packed*>(panel + swizzled(line % kSplitTile, chunk)) = pack<DType::f16>(high);
    *reinterpret_cast<Packed*>(panel + swizzled(line % kSplitTile, chunk + 4)) = pack<DType::f16>(low);
  }
  for (int offset = 1; offset < 4; offset *= 2) {
    faint += __shfl_xor_sync(0xffffffff, faint, offset);
    mass += __shfl_xor_sync(0xffffffff, mass, offset);
  }
  if (chunk == 0 && faint) atomicAdd(&facts.faint, faint);
  if (chunk == 0) atomicAdd(&facts.mass, __float2uint_ru(mass));
}

}  // namespace pgemm::gpu
