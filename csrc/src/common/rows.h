// Row-wise abs-max and FP8 quantisation: the parts that the GPU kernel and its model on the CPU share.
#pragma once

#include "common/problem.h"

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

// The vectors of eight elements that a thread holds in registers.
PGEMM_INLINE constexpr int held_vectors(DType type) { return type == DType::f32 ? 4 : 8; }

// The threads that share a row, if possible enough to hold it: a power of two within a wave, or whole waves.
inline int group_size(const Rows& rows) {
  const int64_t vectors = rows.length / 8;
  // Four neighbours write a whole 32-byte sector of codes between them; fewer would waste bandwidth.
  const int64_t wanted =
      vectors < 4 * held_vectors(rows.type) ? (vectors < 4 ? vectors : 4) : ceil_div(vectors, held_vectors(rows.type));
  int group = 1;
  while (group < wanted && group < kMaxGroup) group += group < rows.wave ? group : rows.wave;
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
    for (int wave = 0; wave < group / lanes; ++wave) value = larger(value, block.published(wave));
  }
  return value;
}

// Never under the smallest normal float, so that its reciprocal is finite.
PGEMM_INLINE float scale_for(uint32_t peak, Minifloat format) {
  return from_bits(larger(magnitude(from_bits(peak) / widen(format.largest, format)), bits_of(0x1p-126f)));
}

}  // namespace pgemm
