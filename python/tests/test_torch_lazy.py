"""Tensors that PyTorch has only marked as negated or as zeros are read, and written, for their values."""

import numpy as np
import pytest
import torch
import torch._inductor.utils
from torch.autograd import grad
from torch.func import functional_call

import kiln
import plain
from support import error


def negated(tensor):
    """The same values, stored with the other sign, as `z.conj().imag` has them."""
    return (-tensor)._neg_view()


def zeros(tensor):
    return torch._efficientzerotensor(tensor.shape, dtype=tensor.dtype, device=tensor.device)


@pytest.fixture(params=[negated, zeros])
def pair(request):
    """From a tensor to a lazy one, and to an ordinary one with the same values."""
    return request.param, torch.clone if request.param is negated else torch.zeros_like


def assert_same(got, want):
    # Atomics sum in any order.
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("way", ["eager", "operators"])
@pytest.mark.parametrize("role", ["x", "params", "dy", "direction"])
def test_every_tensor_of_every_pass(device, pair, role, way):
    module, x = plain.model(device), plain.points(device, 20)
    given = {"x": x, "params": module.params.detach(), "dy": torch.randn(20, 2, device=device), "direction": x - 0.5}

    def evaluate(x, params):
        if way == "operators":
            return torch.ops.kiln.forward(x, params, module.native_tcnn_module.text)
        return functional_call(module, {"params": params}, x)

    def passes(make):
        x, params, dy, direction = {**given, role: make(given[role])}.values()
        unrecorded = evaluate(x, params)
        leaves = x, params, dy = [tensor.detach().requires_grad_() for tensor in (x, params, dy)]
        y = evaluate(x, params)
        first = grad(y, (x, params), dy, retain_graph=True)
        (dx,) = grad(y, x, dy, create_graph=True)
        return unrecorded, y, first, dx, grad(dx, leaves, direction)

    module(x)  # Leaves other parameters in the working copy.
    assert_same(*map(passes, pair))


@pytest.mark.parametrize("frozen", [False, True], ids=["trainable", "frozen"])
def test_under_inductor(device, frozen):
    torch.compiler.reset()
    module, x = plain.model(device).requires_grad_(not frozen), plain.points(device)
    # Its cache would serve a graph that another build of kiln traced.
    with torch._inductor.utils.fresh_inductor_cache():
        assert_same(torch.compile(module, fullgraph=True)(negated(x)), module(x))


def test_the_lazy_tensors_that_programs_meet(device):
    module, z = plain.model(device), torch.complex(plain.points(device), -plain.points(device))

    def results(function):
        x = z.real.clone().requires_grad_()
        # The second derivative of `abs` is a lazy zero.
        (normals,) = grad(function(x).abs().sum(), x, create_graph=True)
        return function(z.conj().imag), *grad(normals.square().sum(), module.params)

    assert max(map(error, results(module), results(plain.twin(module)))) < 1e-4


@pytest.fixture(params=["on the device", "on the host"])
def place(request, device):
    return device if request.param == "on the device" else "cpu"


def test_model_and_trainer_read(device, place, pair):
    module = plain.model("cpu")
    x, other = plain.points(place, 20), torch.rand(20, 2, device=place) + 0.5

    def results(make):
        model = kiln.Model(module.config, device=device)
        model.set_params(make(module.params.detach()))
        stored = model.params()
        model.set_params(module.params.detach())
        found = [stored, model(make(x)), *model.infer_with_gradient(make(x)), model.backward(make(x), make(other))]
        trainer = kiln.Trainer(model)
        trainer.step(make(x), make(other), pdf=negated(other) if make is negated else other)
        return *found, np.float32(trainer.loss())

    assert_same(*map(results, pair))


def test_model_writes(device, place):
    model, x = kiln.Model(plain.model("cpu").config, device=device), plain.points(place, 20)
    z = torch.ones(20, 2, dtype=torch.cfloat, device=place)
    out = z.conj().imag
    assert model(x, out=out) is out
    assert torch.equal(z, torch.complex(torch.ones_like(out), -model(x)))
    with pytest.raises(TypeError, match="writable"):
        model(x, out=zeros(out))
