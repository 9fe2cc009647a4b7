"""A recorded graph never drops a tangent: it refuses forward mode."""

import pytest
import torch
from torch.autograd import forward_ad, grad

import plain
from support import error

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.*deprecated")


def refused():
    return pytest.raises(RuntimeError, match="kiln has no forward-mode derivatives")


def dual(tensor):
    return forward_ad.make_dual(tensor.detach(), torch.ones_like(tensor))


RECORDERS = {
    "compile": lambda module, x: torch.compile(module, backend="aot_eager"),
    "export": lambda module, x: torch.export.export(module, (x,)).module(),
    "trace": torch.jit.trace,
}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("frozen", [False, True], ids=["trainable", "frozen"])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
@pytest.mark.parametrize("recorder", RECORDERS)
def test_a_dual_input(device, recorder, mode, frozen):
    x = plain.points(device, 5)
    function = RECORDERS[recorder](plain.model(device).requires_grad_(not frozen), x)
    with mode():
        function(x)
        with forward_ad.dual_level(), refused():
            function(dual(x))


@pytest.mark.parametrize("transform", [torch.func.jacfwd, torch.func.hessian])
def test_a_compiled_transform_falls_back_to_eager_calls(transform):
    module, x = plain.model("cpu").requires_grad_(False), plain.points("cpu", 5)
    got = torch.compile(lambda: transform(module)(x), backend="aot_eager")()
    assert error(got, transform(plain.twin(module))(x)) < 1e-4


@pytest.mark.parametrize("recorder", RECORDERS)
def test_a_dual_output_gradient(device, recorder):
    x = plain.points(device, 5).requires_grad_()
    y = RECORDERS[recorder](plain.model(device), x)(x)
    with forward_ad.dual_level(), refused():
        grad(y, x, dual(y))


def test_an_eager_call_with_no_tangent_is_a_constant(device):
    module, x = plain.model(device), plain.points(device)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(dual(x[:, :2]) * module(x)).tangent
    assert error(tangent, plain.twin(module)(x)) < 1e-4
