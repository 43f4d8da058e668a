// The output, cut into square tiles of which each block takes one.
#pragma once

#include "gpu/runtime.h"

namespace pgemm::gpu {

constexpr int kTile = 64;

struct Tile {
  int64_t batch, top, left;
};

inline unsigned tile_count(const Problem& p) {
  return grid_size(p.batch * ceil_div(p.m, kTile) * ceil_div(p.n, kTile));
}

__device__ inline Tile tile_of_block(const Problem& p) {
  const unsigned across = ceil_div(p.n, kTile), down = ceil_div(p.m, kTile);
  return {blockIdx.x / across / down, blockIdx.x / across % down * kTile, blockIdx.x % across * kTile};
}

// With `damage`, a count for each tile, only the tiles above kLightDamage are computed.
constexpr int kLightDamage = 64;
void run_tiled(const Problem& problem, const Buffers& io, const int* damage);

}  // namespace pgemm::gpu
