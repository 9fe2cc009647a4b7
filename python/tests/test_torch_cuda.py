"""Streams, memory, graphs and devices."""

import copy
import gc

import pytest
import torch

import kiln
import kiln.torch as tcnn
import plain
from support import GRID, error

pytestmark = pytest.mark.usefixtures("gpu")


def delay():
    """Keeps the current stream busy, so that work queued anywhere else would overtake it."""
    torch.cuda._sleep(50_000_000)


def test_the_current_stream_is_used():
    module, source, dy = plain.model("cuda"), plain.points("cuda"), torch.randn(300, 2, device="cuda")
    want = plain.gradients(module, source, module.params, dy)
    x = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        delay()
        x.copy_(source)
        got = [result.cpu() for result in plain.gradients(module, x, module.params, dy)]
    assert max(map(error, got, want)) < 1e-5


@torch.no_grad()
def test_streams_with_different_parameters_do_not_mix():
    module, x = plain.model("cuda"), plain.points("cuda").repeat(4000, 1)
    vectors = [module.params * scale for scale in (1, -1)]
    want = [torch.func.functional_call(module, {"params": params}, x) for params in vectors]
    streams = [torch.cuda.Stream() for _ in vectors]
    torch.cuda.synchronize()
    got = []
    for stream, params in [*zip(streams, vectors, strict=True)] * 10:
        with torch.cuda.stream(stream):
            got.append(torch.func.functional_call(module, {"params": params}, x))
    torch.cuda.synchronize()
    assert all(map(torch.equal, got, want * 10))


def test_memory_is_pytorchs_and_is_returned():
    gc.collect()
    before = torch.cuda.memory_allocated()
    module = tcnn.Encoding(3, {"otype": "HashGrid"})
    with torch.no_grad():
        module(torch.rand(10, 3, device="cuda"))
    # Four bytes a parameter, and two in the copy that kernels read.
    assert torch.cuda.memory_allocated() - before >= 6 * len(module.params)
    del module
    tcnn.free_temporary_memory()
    assert torch.cuda.memory_allocated() == before


def test_a_captured_training_step():
    captured, x = plain.model("cuda"), plain.points("cuda")
    eager = copy.deepcopy(captured)

    def step(module):
        inputs = x.clone().requires_grad_()
        y = module(inputs)
        (dx,) = torch.autograd.grad(y.sum(), inputs, create_graph=True)
        (gradient,) = torch.autograd.grad(y.square().mean() + dx.square().mean(), module.params)
        module.params.data.sub_(0.01 * gradient)

    step(captured)
    step(eager)
    start = eager.params.detach().clone()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step(captured)
    for _ in range(5):
        x.copy_(plain.points("cuda"))
        graph.replay()
        step(eager)
    assert error(captured.params - start, eager.params - start) < 1e-3

    # A replay between an eager forward and its backward rewrites the copy that kernels read.
    y, want = captured(x), torch.autograd.grad(plain.twin(captured)(x).sum(), captured.params)
    captured.params.data.mul_(-1)
    graph.replay()
    assert error(torch.autograd.grad(y.sum(), captured.params)[0], want[0]) < 1e-4


def test_a_second_graph_may_have_a_pass_that_the_first_had_not():
    module, x = plain.model("cuda"), plain.points("cuda")

    def gradient(function, create_graph):
        inputs = x.clone().requires_grad_()
        (dx,) = torch.autograd.grad(function(inputs).sum(), inputs, create_graph=create_graph)
        return torch.autograd.grad(dx.square().sum(), inputs)[0] if create_graph else dx

    for is_second_order in False, True:
        gradient(module, is_second_order)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            got = gradient(module, is_second_order)
        graph.replay()
        assert error(got, gradient(plain.twin(module), is_second_order)) < 1e-4


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_capturing_a_first_call_says_what_to_do():
    module, x = plain.model("cuda"), plain.points("cuda")
    with pytest.raises(RuntimeError, match="run the step once before"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        module(x)
    assert error(module(x), plain.twin(module)(x)) < 1e-4


def test_torch_compile_with_cuda_graphs():
    torch.compiler.reset()
    # A config of its own, so that its first call comes inside the compiler's warm-up.
    module = plain.randomized(tcnn.Encoding(3, GRID, dtype=torch.float32))
    compiled = torch.compile(module, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        x, dy = plain.points("cuda"), torch.randn(300, 6, device="cuda")
        want = plain.gradients(lambda x: plain.grid(x.double(), module.params.double()), x, module.params, dy)
        assert max(map(error, plain.gradients(compiled, x, module.params, dy), want)) < 1e-4
        module.params.data.uniform_(-1, 1)


def test_moving_between_devices():
    module, x = plain.model("cuda"), plain.points("cpu")
    with pytest.warns(kiln.KilnWarning, match="moved to cuda"):
        y = module(x)
    assert y.is_cuda
    assert error(module.cpu()(x), y) < 1e-4
    with pytest.raises(RuntimeError, match="the input is on cuda:0, but the module is on cpu"):
        module(x.cuda())


def test_a_gpu_that_is_not_the_current_one():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    module, x, dy = plain.model("cuda:1"), plain.points("cuda:1"), torch.randn(300, 2, device="cuda:1")
    got, want = (plain.gradients(function, x, module.params, dy) for function in (module, plain.twin(module)))
    assert max(map(error, got, want)) < 1e-4
    assert torch.cuda.current_device() == 0
