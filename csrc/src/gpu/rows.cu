// Row-wise abs-max and FP8 quantisation. A row is read once, and waits in registers for its scale.
#include "gpu/vectors.h"

namespace pgemm::gpu {
namespace {

constexpr int kMinBlock = 128;

// x counts the threads of a group, and y the groups.
struct DeviceBlock {
  __device__ int wave() const { return warpSize; }

  __device__ uint32_t exchange(uint32_t value, int offset) const {
#if defined(USE_ROCM)
    return __shfl_xor(value, offset);  // the _sync forms are absent before ROCm 6.2, and opt-in until 7
#else
    return __shfl_xor_sync(0xffffffff, value, offset);
#endif
  }

  __device__ void publish(uint32_t value) const {
    if (threadIdx.x % wave() == 0) slots[threadIdx.x / wave()] = value;
    __syncthreads();
  }

  __device__ uint32_t published(int index) const { return slots[index]; }

  uint32_t* slots;  // one for each wave of this group
};

__device__ __attribute__((noinline)) uint32_t encode_in_software(float low, float high, DType type) {
  const Minifloat format = minifloat(type);
  return narrow(low, format, format.largest) | narrow(high, format, format.largest) << 8;
}

__device__ uint32_t encode_pair(float low, float high, DType format) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  uint16_t pair;
  if (format == DType::e4m3) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair;
  }
  if (format == DType::e5m2) {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair;
  }
#endif
  return encode_in_software(low, high, format);
}

__device__ uint64_t encode(const Vector& vector, float inverse, DType format) {
  uint64_t codes = 0;
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    codes |= uint64_t(encode_pair(vector.at[i] * inverse, vector.at[i + 1] * inverse, format)) << 8 * i;
  }
  return codes;
}

// Eight elements as they lie in memory: held like this, a 16-bit row takes half the registers.
template <DType type>
struct Stored {
  __device__ Vector widened() const { return unpack<type>(packed); }

  __device__ uint32_t peak() const {
    uint32_t top = 0;  // the codes of magnitudes are in the same order as their values
#pragma unroll
    for (uint32_t pair : packed.pairs) top = larger(top, larger(pair & 0x7fff0000, pair << 16 & 0x7fff0000));
    return magnitude(from_16(top >> 16, type));
  }

  Packed packed;
};

template <>
struct Stored<DType::f32> {
  __device__ Vector widened() const { return vector; }

  __device__ uint32_t peak() const {
    uint32_t top = 0;
#pragma unroll
    for (float value : vector.at) top = larger(top, magnitude(value));
    return top;
  }

  Vector vector;
};

template <DType type>
__global__ __launch_bounds__(kMaxGroup) void reduce_rows(Rows rows) {
  constexpr int kHeld = held_vectors(type);
  extern __shared__ uint32_t slots[];
  const int group = blockDim.x, member = threadIdx.x;
  const int64_t row = int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
  // Threads past the last row get an empty one: they must still take part in the reduction.
  const int64_t start = row * rows.length;
  const int length = row < rows.count ? rows.length : 0;

  // A row is a few single elements up to an aligned index, whole vectors, and a few single elements more.
  const int head = min(int(-start & 7), length), vectors = (length - head) / 8, singles = length - 8 * vectors;
  const auto single = [&](int i) { return start + (i < head ? i : i + 8 * vectors); };
  const auto* source = static_cast<const Stored<type>*>(rows.x) + ((start + head) >> 3);

  Stored<type> held[kHeld] = {};
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    if (member + i * group < vectors) held[i] = source[member + i * group];
  }
  uint32_t peak = 0;
#pragma unroll 2
  for (int v = member + kHeld * group; v < vectors; v += group) peak = larger(peak, Stored<type>(source[v]).peak());
#pragma unroll 1
  for (int i = member; i < singles; i += group) peak = larger(peak, magnitude(load(rows.x, type, single(i))));
#pragma unroll
  for (int i = 0; i < kHeld; ++i) peak = larger(peak, held[i].peak());

  DeviceBlock block{slots + threadIdx.y * group / warpSize};
  peak = group_max(block, peak, group);
  const float result = rows.codes ? scale_for(peak, minifloat(rows.format)) : from_bits(peak);
  if (member == 0 && row < rows.count) rows.result[row] = result;
  if (!rows.codes) return;

  const float inverse = 1.0f / result;
  auto* target = reinterpret_cast<uint64_t*>(rows.codes) + ((start + head) >> 3);
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    if (member + i * group < vectors) target[member + i * group] = encode(held[i].widened(), inverse, rows.format);
  }
#pragma unroll 1
  for (int v = member + kHeld * group; v < vectors; v += group) {
    target[v] = encode(Stored<type>(source[v]).widened(), inverse, rows.format);
  }
#pragma unroll 1
  for (int i = member; i < singles; i += group) {
    rows.codes[single(i)] = encode_pair(load(rows.x, type, single(i)) * inverse, 0.0f, rows.format);
  }
}

}  // namespace

void reduce(const Rows& rows) {
  static void (*const kernels[])(Rows) = {reduce_rows<DType::f32>, reduce_rows<DType::f16>, reduce_rows<DType::bf16>};
  const int group = group_size(rows), groups = ceil_div(kMinBlock, group);
  const size_t shared = group * groups / rows.wave * sizeof(uint32_t);
  kernels[int(
      rows.type)]<<<grid_size(ceil_div(rows.count, groups)), dim3(group, groups), shared, Stream(rows.stream)>>>(rows);
  check_launch();
}

}  // namespace pgemm::gpu
