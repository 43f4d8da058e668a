import pytest

from crosswarp.catalog import names


@pytest.mark.parametrize("path", ["cuda/atomic", "cuda/std/cassert", "cuda/std/tuple", "cuda/barrier"])
def test_every_toolkit_has_the_libcudacxx_headers_that_some_wheels_leave_out(path):
    # The CCCL wheels of CUDA 12.0 to 12.2 have no files without a suffix, but the real toolkits do.
    assert [name.lacking for name in names.header(path)] == [()]
