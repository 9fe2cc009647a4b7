"""Every way to ask PyTorch for a first or a second derivative by the input, against the model in plain PyTorch."""

import pytest
import torch
from torch.autograd import forward_ad, functional, grad
from torch.func import functional_call, hessian, jacfwd, jacrev, jvp, vjp, vmap

import plain
from support import error

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")


def scalar(f):
    """Its gradient by the outputs depends on them."""
    return lambda x: f(x).sin().sum()


def by_row(f):
    return lambda row: f(row[None])[0]


def dual_tangent(f, x, v):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, v))).tangent


def gradient_of(f):
    def gradient(x):
        x = x if x.requires_grad else x.requires_grad_()
        return grad(scalar(f)(x), x, create_graph=True)[0]

    return gradient


def batched_gradients(f, x, v):
    y = f(x.requires_grad_())
    return grad(y, x, torch.stack([v[:, :2], v[:, 1:]]).to(y.dtype), is_grads_batched=True)[0]


def vmap_around_autograd(f, x, v):
    y = f(x.requires_grad_())
    return vmap(lambda dy: grad(y, x, dy, retain_graph=True)[0])(torch.stack([v[:, :2], v[:, 1:]]).to(y.dtype))


WAYS = {
    "vmap": lambda f, x, v: vmap(by_row(f))(x),
    "vmap of vmap, along other axes": lambda f, x, v: vmap(vmap(by_row(f), 1), 2)(torch.stack([x.T, x.T.flip(1)], 2)),
    "vjp": lambda f, x, v: vjp(lambda x: f(x).float(), x)[1](v[:, :2])[0],
    "jvp": lambda f, x, v: jvp(f, (x,), (v,))[1],
    "dual numbers": dual_tangent,
    "jacrev": lambda f, x, v: jacrev(f)(x),
    "jacfwd": lambda f, x, v: jacfwd(f)(x),
    "vmap of jacrev": lambda f, x, v: vmap(jacrev(by_row(f)))(x),
    "vmap of jacfwd": lambda f, x, v: vmap(jacfwd(by_row(f)))(x),
    "jacfwd of jacrev": lambda f, x, v: hessian(scalar(f))(x),
    "jacrev of jacrev": lambda f, x, v: jacrev(jacrev(scalar(f)))(x),
    "jacrev of jacfwd": lambda f, x, v: jacrev(jacfwd(scalar(f)))(x),
    "jacfwd of jacfwd": lambda f, x, v: jacfwd(jacfwd(scalar(f)))(x),
    "vmap of hessian": lambda f, x, v: vmap(hessian(by_row(f)))(x),
    "jvp along the input itself, twice": lambda f, x, v: jvp(lambda x: jvp(f, (x,), (x,))[1], (x,), (v,))[1],
    "dual numbers through a gradient": lambda f, x, v: dual_tangent(gradient_of(f), x, v),
    "is_grads_batched": batched_gradients,
    "vmap around autograd": vmap_around_autograd,
    "functional.jvp": lambda f, x, v: functional.jvp(f, x, v)[1],
    "functional.hvp": lambda f, x, v: functional.hvp(scalar(f), x, v)[1],
    "functional.vhp": lambda f, x, v: functional.vhp(scalar(f), x, v)[1],
    "functional.hessian": lambda f, x, v: functional.hessian(scalar(f), x),
    "a vectorised jacobian": lambda f, x, v: functional.jacobian(f, x, vectorize=True),
    "the same forwards": lambda f, x, v: functional.jacobian(f, x, vectorize=True, strategy="forward-mode"),
    "a vectorised hessian": lambda f, x, v: functional.hessian(scalar(f), x, vectorize=True),
    "the same over forward mode": lambda f, x, v: functional.hessian(
        scalar(f), x, vectorize=True, outer_jacobian_strategy="forward-mode"
    ),
}


@pytest.mark.parametrize("frozen", [False, True], ids=["trainable", "frozen"])
@pytest.mark.parametrize("way", WAYS)
def test_derivatives_by_the_input(device, way, frozen):
    module, x = plain.model(device).requires_grad_(not frozen), plain.points(device, 4)
    v = torch.randn_like(x)
    assert error(WAYS[way](module, x.clone(), v), WAYS[way](plain.twin(module), x.clone(), v)) < 1e-4


@pytest.mark.parametrize(
    "derivative",
    [
        WAYS["vmap of jacrev"],
        WAYS["vmap of jacfwd"],
        WAYS["dual numbers"],
        lambda f, x, v: functional.jvp(f, x, v, create_graph=True)[1],
        lambda f, x, v: functional.jacobian(f, x, create_graph=True, vectorize=True),
    ],
)
def test_training_on_a_first_derivative(device, derivative):
    module, x = plain.model(device), plain.points(device, 6)
    v = torch.randn_like(x)
    got, want = (grad(derivative(f, x, v).square().sum(), module.params)[0] for f in (module, plain.twin(module)))
    assert error(got, want) < 1e-4


def test_batches_of_parameters_and_of_their_gradients(device):
    module, x = plain.model(device), plain.points(device, 3)
    params = module.params.detach()

    def results(f):
        by_sample = vmap(torch.func.grad(lambda p, row: f(row[None], p).square().sum()), (None, 0))(params, x)
        return by_sample, vmap(f, (None, 0))(x, torch.stack([params, -params]))

    got = results(lambda x, p: functional_call(module, {"params": p}, x))
    assert max(map(error, got, results(plain.evaluate))) < 1e-4


@pytest.mark.parametrize("outer", [jacrev, jacfwd])
def test_a_third_derivative_points_to_plain_pytorch(outer):
    with pytest.raises(NotImplementedError, match=r"no third.*to_module"):
        outer(hessian(scalar(plain.model("cpu"))))(plain.points("cpu", 2))


def test_so_does_a_tangent_of_the_parameters():
    module, x = plain.model("cpu"), plain.points("cpu", 2)
    params = module.params.detach()
    with pytest.raises(NotImplementedError, match=r"tangent of the parameters.*to_module"):
        jvp(lambda p: functional_call(module, {"params": p}, x), (params,), (params,))
