// Functions of one value on the CPU.
#include "common/backend.h"

namespace pgemm::cpu {

void apply(const Map& map) {
  for (int64_t i = 0; i < map.count; ++i) {
    store(map.out, map.type, i, evaluate(map.function, map.approximate, load(map.x, map.type, i)));
  }
}

}  // namespace pgemm::cpu
