"""Products against float64."""

import pgemm
import pytest
import torch


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (64, 64, 64), (67, 129, 45)])
def test_products_stay_within_the_bound(device, provider, record, dtype, m, n, k):
    torch.manual_seed(0)
    a, b = torch.randn(m, k, device=device, dtype=dtype), torch.randn(k, n, device=device, dtype=dtype)
    exact, weight = a.double() @ b.double(), a.double().abs() @ b.double().abs()
    error = (pgemm.matmul(a, b, provider=provider).double() - exact).abs()
    record(f"matmul/{str(dtype).removeprefix('torch.')}/{provider}", error.norm() / exact.norm())
    assert (error <= k * 2**-23 * weight + torch.finfo(dtype).eps * (exact.abs() + torch.finfo(dtype).tiny)).all()
