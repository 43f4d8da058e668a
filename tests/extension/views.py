"""Tensors in unusual layouts."""

import torch


def scatter(chance, values):
    """Copy `values` to a view that may be padded, offset, strided, permuted or expanded, with NaN all around it."""
    shape = values.shape
    order = list(range(len(shape)))
    if chance.random() < 0.4:
        chance.shuffle(order)
    pad, start, step = chance.choice([(0, 0, 1), (0, 0, 1), (8, 0, 1), (8, 8, 1), (3, 1, 1), (0, 0, 2)])
    sizes = [shape[d] * step + start + pad for d in order]
    store = torch.full(sizes, torch.nan, device=values.device).to(values.dtype)
    inner = store[tuple(slice(start, start + shape[d] * step, step) for d in order)]
    inner = inner.permute([order.index(d) for d in range(len(shape))]).copy_(values)
    if values.numel() > 1 and chance.random() < 0.15:
        return inner.narrow(chance.randrange(len(shape)), 0, 1).expand(shape)
    return inner
