// Rows on the CPU, through a model of a GPU block: the kernel's own reduction runs here at any wave width.
#include "common/backend.h"

namespace pgemm::cpu {
namespace {

// One value in each thread of a group.
struct Threads {
  int count;
  uint32_t values[kMaxGroup];
};

Threads larger(Threads a, const Threads& b) {
  for (int t = 0; t < a.count; ++t) a.values[t] = pgemm::larger(a.values[t], b.values[t]);
  return a;
}

struct ModelBlock {
  int wave() const { return width; }

  // As in the hardware, a lane can reach only the lanes of its own wave.
  Threads exchange(const Threads& own, int offset) const {
    Threads other = own;
    for (int t = 0; t < own.count; ++t) other.values[t] = own.values[t ^ (offset % width)];
    return other;
  }

  void publish(const Threads& own) { shared = own; }

  Threads published(int wave) const {
    Threads seen = shared;
    for (int t = 0; t < seen.count; ++t) seen.values[t] = shared.values[wave * width];
    return seen;
  }

  int width;
  Threads shared;
};

}  // namespace

void reduce(const Rows& rows) {
  const int group = group_size(rows);
  const Minifloat format = minifloat(rows.format);
  ModelBlock block{rows.wave, {}};
  for (int64_t row = 0; row < rows.count; ++row) {
    const int64_t start = row * rows.length;
    Threads peaks{group, {}};
    for (int64_t i = 0; i < rows.length; ++i) {
      uint32_t& peak = peaks.values[i % group];
      peak = pgemm::larger(peak, magnitude(load(rows.x, rows.type, start + i)));
    }
    const uint32_t peak = group_max(block, peaks, group).values[0];
    rows.result[row] = rows.codes ? scale_for(peak, format) : from_bits(peak);
    if (!rows.codes) continue;
    const float inverse = 1.0f / rows.result[row];
    for (int64_t i = start; i < start + rows.length; ++i) {
      rows.codes[i] = narrow(load(rows.x, rows.type, i) * inverse, format, format.largest);
    }
  }
}

}  // namespace pgemm::cpu
