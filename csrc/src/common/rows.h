// Row-wise abs-max and FP8 quantisation: the parts that the GPU kernel and its model on the CPU share.
#pragma once

#include "common/formats.h"

namespace pgemm {

// x is contiguous and starts on a multiple of 16 bytes. Without `codes`, `result` gets the abs-max; with, the scale.
struct Rows {
  DType type, format;
  int64_t count, length;
  int wave;  // as the device reports it
  const void* x;
  float* result;
  uint8_t* codes;
  void* stream;
};

constexpr int kMaxGroup = 1024;
constexpr int kHeldPerThread = 32;

// The threads that share a row: a power of two, and if possible enough to hold it in registers.
inline int group_size(int64_t length) {
  int group = 1;
  while (group < kMaxGroup && group * kHeldPerThread < length) group *= 2;
  return group;
}

// Magnitudes are compared as integers: the order is the same, and NaN comes out on top.
PGEMM_INLINE uint32_t magnitude(float value) { return bits_of(value) & kMagnitude; }
PGEMM_INLINE uint32_t larger(uint32_t a, uint32_t b) { return a > b ? a : b; }

// Gives every thread the largest value of its group. A group may be part of a wave, or several waves.
template <class Block, class Value>
#if defined(__CUDACC__) || defined(__HIPCC__)
__device__
#endif
    Value group_max(Block& block, Value value, int group) {
  const int lanes = group < block.wave() ? group : block.wave();
  for (int offset = lanes / 2; offset > 0; offset /= 2) value = larger(value, block.exchange(value, offset));
  if (group > lanes) {
    block.publish(value);
    for (int wave = 0; wave < group / lanes; ++wave) value = larger(value, block.published(group, wave));
  }
  return value;
}

// Never under the smallest normal float, so that its reciprocal is finite.
PGEMM_INLINE float scale_for(uint32_t peak, Minifloat format) {
  return from_bits(larger(magnitude(from_bits(peak) / widen(format.largest, format)), bits_of(0x1p-126f)));
}

}  // namespace pgemm
