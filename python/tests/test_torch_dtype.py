"""The type of a module's output, which is also the type that autograd rounds its gradient to."""

import contextlib

import pytest
import torch

import kiln.torch as tcnn
import plain
from plain import TOLERANCE
from support import GRID, MLP, error

CLASSES = {
    "fused": lambda **keywords: tcnn.NetworkWithInputEncoding(3, 2, GRID, MLP, **keywords),
    "network": lambda **keywords: tcnn.Network(3, 2, MLP, **keywords),
    "encoding": lambda **keywords: tcnn.Encoding(3, GRID, **keywords),
}


@pytest.fixture(params=CLASSES)
def make(request, device):
    return lambda **keywords: plain.randomized(CLASSES[request.param](device=device, **keywords))


@pytest.mark.parametrize("autocast", [None, torch.bfloat16], ids=str)
def test_a_small_mean_loss_keeps_its_gradient(make, device, autocast):
    module, exact, x = make(), make(dtype=torch.float32), plain.points(device)
    exact.load_state_dict(module.state_dict())
    for each in module, exact:
        with torch.autocast(device, autocast) if autocast else contextlib.nullcontext():
            y = each(x).float()
        # Each element's share of a mean over 2^20, with residuals of 1e-3.
        ((y - (y.detach() + 1e-3)).square().sum() / 2**20).backward()
    assert error(module.params.grad, exact.params.grad) < TOLERANCE[torch.half]


def test_the_arithmetic_is_as_in_half_and_the_output_is_not_rounded(make, device):
    module, half, x = make(), make(dtype=torch.half), plain.points(device)
    half.load_state_dict(module.state_dict())
    assert module.config.to_dict() == half.config.to_dict()
    y = module(x)
    assert torch.equal(y.half(), half(x))
    # Other GPUs may sum a network's last layer in fp16.
    if device == "cpu" or isinstance(module, tcnn.Encoding) or torch.cuda.get_device_capability() in [(8, 0), (9, 0)]:
        assert (y != y.half()).float().mean() > 0.9


@pytest.mark.parametrize(
    ("chosen", "autocast", "params", "expected"),
    [
        (None, None, torch.float32, torch.float32),
        (None, torch.float16, torch.float32, torch.float16),
        (None, torch.bfloat16, torch.float32, torch.float32),
        (None, None, torch.float16, torch.float16),
        (None, None, torch.bfloat16, torch.bfloat16),
        (None, None, torch.float64, torch.float32),
        (torch.float16, None, torch.float32, torch.float16),
        (torch.float32, torch.float16, torch.float16, torch.float32),
    ],
    ids=str,
)
def test_the_attribute_is_the_type_of_the_output(make, device, chosen, autocast, params, expected):
    module, x = make(dtype=chosen).to(params), plain.points(device)
    with torch.autocast(device, autocast) if autocast else contextlib.nullcontext():
        assert module(x).dtype == module.dtype == expected


def test_a_compiled_module_follows_autocast(device):
    torch.compiler.reset()
    module, x = plain.model(device, None), plain.points(device)
    compiled = torch.compile(lambda x: (module(x), x.to(module.dtype)), fullgraph=True, backend="aot_eager")
    for autocast, expected in (False, torch.float32), (True, torch.float16):
        with torch.autocast(device, torch.float16, enabled=autocast):
            y, cast = compiled(x)
            assert y.dtype == cast.dtype == expected
            assert torch.equal(y, module(x))


def test_a_loaded_module_returns_float32_until_told_otherwise(device, tmp_path):
    saved, x = plain.model(device, torch.half), plain.points(device)
    tcnn.save(saved, tmp_path / "a.safetensors")
    module = tcnn.load(tmp_path / "a.safetensors", device=device)
    assert (module(x).dtype, module.precision) == (torch.float32, "fp16")
    module.dtype = torch.half
    torch.testing.assert_close(module(x), saved(x), rtol=0, atol=0)
    with pytest.raises(ValueError, match="dtype must be"):
        module.dtype = torch.float64


def test_the_operator_without_a_dtype_returns_the_configs_precision():
    """Graphs were exported so before the operator took one."""
    module, x = plain.model("cpu", None), plain.points("cpu")
    y = torch.ops.kiln.forward(x, module.params, module.native_tcnn_module.text)
    torch.testing.assert_close(y, module(x).half(), rtol=0, atol=0)
