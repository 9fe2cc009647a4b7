"""A tangent is never dropped: every way into forward mode is refused."""

import pytest
import torch
from torch.autograd import forward_ad, grad
from torch.func import functional_call

import plain
from support import error

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.*deprecated")


def refused():
    return pytest.raises(RuntimeError, match="kiln has no forward-mode derivatives")


def dual(tensor):
    return forward_ad.make_dual(tensor.detach(), torch.ones_like(tensor))


RECORDERS = {
    "eager": lambda module, x: module,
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


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("way", ["dual parameters", "jvp", "jvp by parameters", "jacfwd", "hessian"])
def test_other_ways_in(way, compiled):
    module, x = plain.model("cpu").requires_grad_(False), plain.points("cpu", 5)
    params = module.params.detach()

    def of_params(params):
        return functional_call(module, {"params": params}, x)

    def with_dual_parameters():
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(of_params(dual(params))).tangent

    call = {
        "dual parameters": with_dual_parameters,
        "jvp": lambda: torch.func.jvp(module, (x,), (torch.ones_like(x),)),
        "jvp by parameters": lambda: torch.func.jvp(of_params, (params,), (torch.ones_like(params),)),
        "jacfwd": lambda: torch.func.jacfwd(module)(x),
        "hessian": lambda: torch.func.hessian(lambda x: module(x).sum())(x),
    }[way]
    with refused():
        (torch.compile(call, backend="aot_eager") if compiled else call)()


@pytest.mark.parametrize("recorder", RECORDERS)
def test_a_dual_output_gradient(device, recorder):
    x = plain.points(device, 5).requires_grad_()
    y = RECORDERS[recorder](plain.model(device), x)(x)
    with forward_ad.dual_level(), refused():
        grad(y, x, dual(y))


def test_a_dual_direction(device):
    x = plain.points(device, 5).requires_grad_()
    (dx,) = grad(plain.model(device)(x).sum(), x, create_graph=True)
    with forward_ad.dual_level(), refused():
        grad(dx, x, dual(dx))


def test_a_call_with_no_tangent_is_a_constant(device):
    module, x = plain.model(device), plain.points(device)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(dual(x[:, :2]) * module(x)).tangent
    assert error(tangent, plain.twin(module)(x)) < 1e-4


def test_the_way_that_the_refusal_names(device):
    module, x = plain.model(device).requires_grad_(False), plain.points(device)
    direction = torch.randn_like(x)
    _, want = torch.func.jvp(plain.twin(module), (x,), (direction,))
    assert error(torch.autograd.functional.jvp(module, x, direction)[1], want) < 1e-4
