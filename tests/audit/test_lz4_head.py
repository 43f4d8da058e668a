import random

import lz4.block
import pytest

from crosswarp.audit.lz4_head import unpack_head


@pytest.mark.parametrize("seed", range(20))
def test_the_head_is_the_start_of_what_was_packed(seed):
    chance = random.Random(seed)
    pieces = [chance.randbytes(chance.choice([1, 3, 20, 400])) * chance.choice([1, 2, 300]) for _ in range(6)]
    data = b"".join(chance.choices(pieces, k=8))
    block = lz4.block.compress(data, store_size=False)
    for size in (1, 51, 1000, len(data) + 1):
        assert unpack_head(block, size) == data[:size]
    assert data.startswith(unpack_head(block[: len(block) // 2], len(data)))
