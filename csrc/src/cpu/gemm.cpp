// The product on the CPU: plain, and in float32 whatever the precision.
#include "common/backend.h"

namespace pgemm::cpu {
namespace {

constexpr int kRows = 64, kCols = 64, kDepth = 32;

void multiply_tile(const Problem& p, const Buffers& io, int64_t batch, int64_t top, int64_t left) {
  const int rows = p.m - top < kRows ? p.m - top : kRows;
  const int cols = p.n - left < kCols ? p.n - left : kCols;
  float sums[kRows][kCols] = {}, panel[kDepth][kCols] = {};
  for (int64_t start = 0; start < p.k; start += kDepth) {
    const int depth = p.k - start < kDepth ? p.k - start : kDepth;
    for (int k = 0; k < depth; ++k) {
      const int64_t base = batch * p.b.batch_stride + (start + k) * p.b.k_stride;
      for (int j = 0; j < cols; ++j) panel[k][j] = load_any(io.b, p.b.type, base + (left + j) * p.b.outer_stride);
    }
    for (int i = 0; i < rows; ++i) {
      const int64_t base = batch * p.a.batch_stride + (top + i) * p.a.outer_stride;
      float partial[kCols] = {};
      for (int k = 0; k < depth; ++k) {
        const float a = load_any(io.a, p.a.type, base + (start + k) * p.a.k_stride);
        for (int j = 0; j < kCols; ++j) partial[j] += a * panel[k][j];
      }
      for (int j = 0; j < kCols; ++j) sums[i][j] += partial[j];
    }
  }
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < cols; ++j) write(p, io, batch, top + i, left + j, sums[i][j]);
  }
}

struct CpuPlan : Plan {
  using Plan::Plan;

  void run(const Buffers& io) const override {
    for (int64_t batch = 0; batch < problem.batch; ++batch) {
      for (int64_t top = 0; top < problem.m; top += kRows) {
        for (int64_t left = 0; left < problem.n; left += kCols) multiply_tile(problem, io, batch, top, left);
      }
    }
  }
};

}  // namespace

Plan* plan(const Problem& problem) { return new CpuPlan(problem); }

}  // namespace pgemm::cpu
