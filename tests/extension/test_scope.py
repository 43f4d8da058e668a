"""The scoped precision reaches work that runs later: replayed graphs, backward passes and recomputation."""

import pgemm
import pytest
import torch
from torch.utils.checkpoint import checkpoint

scopes = pytest.mark.parametrize(("forward", "backward"), [("tf32", "float32"), ("float32", "tf32")])


def layers(x, **options):
    return pgemm.matmul(pgemm.matmul(x, x, provider="own", **options).sin(), x, provider="own", **options)


def gradient(function, x, forward, backward):
    x = x.clone().requires_grad_()
    with pgemm.precision(forward):
        loss = function(x).sum()
    with pgemm.precision(backward):
        loss.backward()
    return x.grad


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def test_each_precision_compiles_a_graph_that_names_it(rand):
    named = []

    def backend(graph, _inputs):
        named.append({node.args[4] for node in graph.graph.nodes if "matmul" in str(node.target)})
        return graph

    compiled = torch.compile(layers, backend=backend, fullgraph=True)
    for mode in ("tf32", "float32", "tf32", "split"):
        with pgemm.precision(mode):
            compiled(rand(8, 8))
    assert named == [{"tf32"}, {"float32"}, {"split"}]


@pytest.mark.gpu
def test_reduce_overhead_follows_the_scope(rand):
    def square(x):
        return pgemm.matmul(x, x, provider="own")

    compiled, x = torch.compile(square, mode="reduce-overhead", fullgraph=True), rand(128, 128)
    for mode in ("tf32", "float32", "split", "tf32"):
        with pgemm.precision(mode):
            for _ in range(4):  # warm-up, capture and replay
                assert torch.equal(compiled(x), square(x))


@scopes
def test_a_compiled_backward_pass_has_its_forwards_precision(rand, forward, backward):
    x = rand(128, 128)
    found = gradient(torch.compile(layers, backend="aot_eager", fullgraph=True), x, forward, backward)
    expected = gradient(lambda x: layers(x, precision=forward), x, "float32", "float32")
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-3)  # its three terms may be added in any order


@scopes
@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_recomputes_at_its_forwards_precision(rand, forward, backward, reentrant):
    seen = []

    def block(x):
        seen.append(pgemm.default_precision())
        y = layers(x)
        with pgemm.precision("split"):
            return layers(y / 16)

    x = rand(128, 128) / 8
    found = gradient(lambda x: checkpoint(block, x, use_reentrant=reentrant), x, forward, backward)
    assert seen == [forward, forward]
    assert torch.equal(found, gradient(block, x, forward, forward))
