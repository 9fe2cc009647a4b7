"""First and second derivatives, against plain PyTorch and against finite differences."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.autograd import grad, gradcheck, gradgradcheck
from torch.func import functional_call
from torch.utils.checkpoint import checkpoint

import kiln.torch as tcnn
import plain
from kiln.torch._runner import Runner
from plain import TOLERANCE
from support import GRID, MLP, error

# kiln computes in float32. These allow for its rounding, and test_the_checks_can_fail shows what they still catch.
CHECK = {"eps": 1e-3, "atol": 1e-3, "rtol": 3e-3, "nondet_tol": 1e-5}


def eikonal(function, x):
    """A loss on the output and on its gradient, whose own output gradient depends on the output."""
    y = function(x).double()
    (dx,) = grad(y.sin().sum(), x, create_graph=True)
    return y.square().sum() + (dx.norm(dim=1) - 1).square().sum()


@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
def test_both_orders_match_plain_pytorch(device, dtype):
    if device == "cuda" and dtype is torch.bfloat16 and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("needs sm_80")
    module, x = plain.model(device, dtype), plain.points(device).requires_grad_()
    dy = torch.randn(len(x), 2, device=device)
    assert module(x).dtype == dtype
    got, want = (
        [*plain.gradients(function, x, module.params, dy), *grad(eikonal(function, x), (x, module.params))]
        for function in (module, plain.twin(module))
    )
    errors = [error(result, expected) for result, expected in zip(got, want, strict=True)]
    assert max(errors) < TOLERANCE[dtype], errors


def test_an_encoding_before_a_pytorch_mlp(device):
    encoding = plain.randomized(tcnn.Encoding(3, GRID, dtype=torch.float32, device=device))
    mlp = torch.nn.Sequential(torch.nn.Linear(6, 16), torch.nn.Softplus(), torch.nn.Linear(16, 1)).to(device)
    x = plain.points(device).requires_grad_()
    inputs = x, encoding.params, mlp[0].weight
    got = grad(eikonal(lambda x: mlp(encoding(x)), x), inputs)
    want = grad(eikonal(lambda x: mlp(plain.grid(x.double(), encoding.params.double()).float()), x), inputs)
    for result, expected in zip(got, want, strict=True):
        assert error(result, expected) < 1e-4


@pytest.fixture
def smooth(device):
    """A function of float64 inputs and parameters with no kinks, and arguments for it."""
    encoding = {"otype": "Frequency", "n_frequencies": 1}
    network = {**MLP, "n_neurons": 8, "n_hidden_layers": 1, "activation": "SiLU"}
    module = plain.randomized(tcnn.NetworkWithInputEncoding(2, 2, encoding, network, dtype=torch.float32))
    x, params = torch.rand(3, 2).to(device, torch.double), module.params.detach().to(device, torch.double)
    return lambda x, p: functional_call(module, {"params": p}, x).double(), x.requires_grad_(), params.requires_grad_()


def test_gradcheck(smooth):
    function, x, params = smooth
    assert gradcheck(function, (x, params), **CHECK)


def test_gradgradcheck(smooth):
    function, x, params = smooth
    assert gradgradcheck(lambda x: function(x, params), x, **CHECK)
    dy = torch.randn_like(x, requires_grad=True)
    assert gradcheck(lambda x, p, dy: grad(function(x, p), x, dy, create_graph=True), (x, params, dy), **CHECK)


@pytest.mark.parametrize(("method", "check"), [("backward", gradcheck), ("backward_backward", gradgradcheck)])
def test_the_checks_can_fail(smooth, monkeypatch, method, check):
    function, x, params = smooth
    right = getattr(Runner, method)
    monkeypatch.setattr(Runner, method, lambda *given: tuple(g if g is None else 1.02 * g for g in right(*given)))
    assert not check(lambda x: function(x, params), x, **CHECK, raise_exception=False)


def test_what_is_not_offered_is_an_error(device):
    module, x = plain.model(device), plain.points(device).requires_grad_()
    dx, dparams = grad(module(x).sum(), (x, module.params), create_graph=True)
    with pytest.raises(NotImplementedError, match="parameter gradient"):
        dparams.square().sum().backward(retain_graph=True)
    (second,) = grad(dx.square().sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="no third"):
        second.sum().backward()


def test_the_gradient_reaches_params_without_a_copy(device, monkeypatch):
    addresses = []
    right = Runner.backward

    def recording(*given):
        dparams, dx = right(*given)
        addresses.append(dparams.data_ptr())
        return dparams, dx

    monkeypatch.setattr(Runner, "backward", recording)
    module = plain.model(device)
    module(plain.points(device)).sum().backward()
    assert addresses == [module.params.grad.data_ptr()]


def test_a_pytorch_without_the_quick_allocator(device, monkeypatch):
    monkeypatch.delattr(torch._C._dynamo.guards, f"_empty_strided_{device}")
    module, x, dy = plain.model(device), plain.points(device), torch.randn(300, 2, device=device)
    got, want = (plain.gradients(function, x, module.params, dy) for function in (module, plain.twin(module)))
    assert max(map(error, got, want)) < 1e-4


def test_only_wanted_gradients_are_computed(device, monkeypatch):
    computed = []
    right = Runner.backward

    def recording(*given):
        results = right(*given)
        computed.append([result is not None for result in results])
        return results

    monkeypatch.setattr(Runner, "backward", recording)
    module, x = plain.model(device), plain.points(device)
    module(x).sum().backward()
    (dx,) = grad(module(x.requires_grad_()).sum(), x)
    module(x).sum().backward(inputs=[module.params])
    module.zero_grad()
    module.requires_grad_(False)(x).sum().backward()
    assert computed == [[True, False], [False, True], [True, False], [False, True]]
    assert module.params.grad is None
    assert error(x.grad, dx) < 1e-6


@pytest.mark.parametrize("is_first", [False, True], ids=["later", "the first backward pass"])
@pytest.mark.parametrize("is_called_again", [False, True], ids=["once", "called again"])
@pytest.mark.parametrize("part", [slice(0, 1), slice(-2000, None)], ids=["a matrix", "a table"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_an_edit_through_data_never_gives_a_wrong_gradient(device, dtype, part, is_called_again, is_first):
    module, x = plain.model(device, dtype), plain.points(device).requires_grad_()
    _, *want = plain.gradients(plain.twin(module), x, module.params, torch.ones(300, 2, device=device))
    if not is_first:
        module(x).sum().backward()
    y = module(x)
    module.params.data[part] += 1
    if is_called_again or is_first:
        later = module(x) if is_called_again else None
        with pytest.raises(RuntimeError, match="changed in place"):
            y.sum().backward()
        y = module(x) if later is None else later
        _, *want = plain.gradients(plain.twin(module), x, module.params, torch.ones_like(y))
    assert max(map(error, grad(y.sum(), (x, module.params)), want)) < TOLERANCE[dtype]


def test_calls_with_other_parameters_in_between_keep_their_own(device):
    module, x = plain.model(device), plain.points(device)
    vectors = [
        module.params,
        torch.nn.Parameter(-module.params.detach()),
        (2 * module.params).detach().requires_grad_(),
    ]
    want = grad(sum(plain.evaluate(x, params).sum() for params in vectors * 2), vectors)
    total = sum(functional_call(module, {"params": params}, x).sum() for params in vectors * 2)
    vectors[2].data.zero_()
    assert max(map(error, grad(total, vectors), want)) < 1e-4


def test_recorded_calls_keep_no_copy_of_the_parameters(device):
    module, x, kept = plain.model(device), plain.points(device, 10), set()

    def keep(tensor):
        kept.add(tensor.data_ptr())
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        total = sum(module(x).sum() for _ in range(7))
    assert kept == {x.data_ptr(), module.params.data_ptr()}
    assert error(grad(total, module.params)[0], 7 * grad(plain.twin(module)(x).sum(), module.params)[0]) < 1e-4


def test_saved_tensors_may_come_back_as_copies(device):
    module, x = plain.model(device), plain.points(device).requires_grad_()
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
        got = grad(eikonal(module, x), module.params)
    assert error(got[0], grad(eikonal(plain.twin(module), x), module.params)[0]) < 1e-4


def test_recomputed_activations(device):
    module, x, dy = plain.model(device), plain.points(device), torch.randn(300, 2, device=device)
    got = plain.gradients(lambda x: checkpoint(module, x, use_reentrant=False), x, module.params, dy)
    assert error(got[2], plain.gradients(plain.twin(module), x, module.params, dy)[2]) < 1e-4


def test_threads_share_a_module(device):
    module, x, dy = plain.model(device), plain.points(device), torch.randn(300, 2, device=device)
    native = module.native_tcnn_module
    jobs = [(module.params.detach() * scale).requires_grad_() for scale in torch.linspace(0.5, 1.5, 24).tolist()]

    def work(params):
        other = tcnn.Module(module.config, device=device)
        other.native_tcnn_module = native
        return plain.gradients(lambda x: functional_call(other, {"params": params}, x), x, params, dy)[2]

    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(work, jobs))
    assert error(torch.stack(together), torch.stack([work(params) for params in jobs])) < 1e-5


def test_autocast_and_grad_scaler(device):
    encoding = tcnn.Encoding(3, GRID, device=device)
    model = torch.nn.Sequential(encoding, torch.nn.Linear(6, 5), tcnn.Network(5, 2, MLP)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    scaler = torch.amp.GradScaler(device, init_scale=2.0**32, backoff_factor=2.0**-20)
    x, initial, losses = plain.points(device), encoding.params.detach().clone(), []
    for step in range(60):
        with torch.autocast(device, torch.float16):
            loss = (model(x) - x[:, :2]).square().mean()
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        if step == 0:
            assert not encoding.params.grad.isfinite().all()
            assert not model[2].params.grad.isfinite().all()
        scaler.step(optimizer)
        scaler.update()
        assert torch.equal(encoding.params, initial) == (step == 0)
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 20
