"""The registered operators, under everything that records a graph."""

import io
import os

import pytest
import torch
from torch.autograd import grad
from torch.fx.experimental.proxy_tensor import make_fx

import plain
from support import error


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_fullgraph(device, backend):
    if backend == "inductor" and device == "cpu" and not os.environ.get("KILN_TEST_FULL"):
        pytest.skip("Inductor's C++ takes long to compile; set KILN_TEST_FULL=1")
    module = plain.model(device)
    compiled = torch.compile(lambda x: module(x).sin(), fullgraph=True, backend=backend, dynamic=True)
    for rows in 300, 70:
        x, dy = plain.points(device, rows), torch.randn(rows, 2, device=device)
        got = plain.gradients(lambda x: compiled(x.view(10, -1, 3)).view(-1, 2), x, module.params, dy)
        want = plain.gradients(lambda x: plain.twin(module)(x).sin(), x, module.params, dy)
        assert max(map(error, got, want)) < 1e-4
        module.params.data.mul_(-1)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.*deprecated")
@pytest.mark.parametrize("recorder", ["aot_eager", "aot_eager_decomp_partition", "export", "trace"])
def test_a_backward_pass_sees_the_parameters_of_its_forward(device, recorder):
    module, x = plain.model(device), plain.points(device).requires_grad_()
    if recorder == "export":
        recorded = torch.export.export(module, (x,)).module()
    elif recorder == "trace":
        recorded = torch.jit.trace(module, x)
    else:  # The second backend decides what to keep for the backward pass as Inductor does.
        recorded = torch.compile(module, fullgraph=True, backend=recorder)
    (params,) = recorded.parameters()
    want = grad(plain.evaluate(x, params).sum(), (x, params))
    y = recorded(x)
    params.data.uniform_(-0.5, 0.5)
    assert max(map(error, grad(y.sum(), (x, params)), want)) < 1e-4


def test_the_operators_keep_pytorchs_rules(device):
    module, x = plain.model(device), plain.points(device, 5).requires_grad_()
    config, dy = module.native_tcnn_module.text, torch.randn(5, 2, device=device)
    torch.library.opcheck(torch.ops.kiln.forward, (x, module.params, config, torch.float32))
    torch.library.opcheck(torch.ops.kiln.copy, (module.params,))
    given = x.detach(), module.params.detach(), dy
    for operator, arguments in [
        (torch.ops.kiln.backward, (*given, [False, True])),
        (torch.ops.kiln.backward_backward, (*given, torch.randn_like(x), [True, False, True])),
    ]:
        torch.library.opcheck(operator, (*arguments, config), test_utils=("test_schema", "test_faketensor"))


def test_a_traced_second_derivative(device):
    module = plain.model(device)

    def second(x):
        (dx,) = grad(module(x).sin().sum(), x, create_graph=True)
        return grad(dx.square().sum(), (x, module.params))

    traced = make_fx(second)(plain.points(device).requires_grad_())
    assert "kiln.backward_backward" in traced.code
    x = plain.points(device).requires_grad_()
    assert max(map(error, traced(x), second(x))) < 1e-5


def test_the_operators_refuse_what_is_not_offered():
    module, x = plain.model("cpu"), plain.points("cpu").requires_grad_()
    y = torch.ops.kiln.forward(x, module.params, module.native_tcnn_module.text)
    dx, dparams = grad(y.sum(), (x, module.params), create_graph=True)
    with pytest.raises(NotImplementedError, match="parameter gradient"):
        dparams.sum().backward(retain_graph=True)
    with pytest.raises(NotImplementedError, match="no third"):
        grad(dx.square().sum(), x, create_graph=True)[0].sum().backward()


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.*deprecated")
def test_export_and_trace(device):
    module, example, x = plain.model(device), plain.points(device), plain.points(device)
    file = io.BytesIO()
    torch.export.save(torch.export.export(module, (example,)), file)
    assert torch.equal(torch.export.load(io.BytesIO(file.getvalue())).module()(x), module(x))
    assert torch.equal(torch.jit.trace(module, example)(x), module(x))


@pytest.mark.filterwarnings("ignore")
def test_a_compiled_transform_runs_eagerly_or_names_the_cure(device):
    module, x = plain.model(device), plain.points(device, 5)

    def normals(f):
        return lambda x: torch.func.vmap(torch.func.jacrev(lambda row: f(row[None])[0]))(x)

    def gradient(f):
        return lambda x: torch.func.grad(lambda x: f(x).sum())(x)

    for transform in normals, gradient:
        got = torch.compile(transform(module), backend="aot_eager")(x)
        assert error(got, transform(plain.twin(module))(x)) < 1e-4
    with pytest.raises(NotImplementedError, match="to_module"):
        make_fx(gradient(module))(x)
    torch.compiler.reset()
    rows = module if torch.__version__ >= "2.5" else lambda row: module(row)  # 2.4 cannot take any module's repr.
    batched = torch.compile(lambda x: torch.func.vmap(rows)(x), backend="aot_eager", fullgraph=True)
    assert error(batched(x), plain.twin(module)(x)) < 1e-4
