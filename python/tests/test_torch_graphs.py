"""Graphs as models, trainers and modules, against the same model in plain float64 PyTorch."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import kiln
import kiln.torch as tcnn
import plain
from support import GRID, MLP, error

SMOOTH = {"otype": "MLP", "n_hidden_layers": 1, "activation": "Softplus"}
GRAPH = {
    "inputs": [{"name": "position", "n_dims": 3}, {"name": "code", "n_dims": 2}],
    "nodes": [
        {"name": "features", "input": "position", **GRID},
        {"name": "trunk", "input": "features", **SMOOTH, "n_neurons": 32, "n_output_dims": 9},
        {"name": "color", "input": ["trunk[1:9]", "code"], **SMOOTH, "n_neurons": 16, "n_output_dims": 3, "bias": True},
        {"name": "density", "otype": "TruncExp", "input": "trunk[0]"},
    ],
    "outputs": ["color", "density"],
    "loss": {"otype": "L2"},
    "optimizer": {"otype": "Adam", "learning_rate": 0.01},
}


def twin(position, code, params):
    """Written from docs/config.md: the matrices in node order, then the biases, then the tables."""
    sizes = [32 * 16, 16 * 32, 16 * 16, 16 * 16, 16, 16]
    trunk0, trunk1, color0, color1, bias0, bias1, tables = params.split([*sizes, len(params) - sum(sizes)])
    features = F.pad(plain.grid(position, tables), (0, 10))
    trunk = F.softplus(features @ trunk0.view(32, 16).T, 10) @ trunk1.view(16, 32)[:9].T
    joined = F.pad(torch.cat([trunk[:, 1:], code], 1), (0, 6), value=1)
    color = F.softplus(joined @ color0.view(16, 16).T + bias0, 10) @ color1.view(16, 16).T + bias1
    return {"color": color[:, :3], "density": trunk[:, :1].exp()}


def lively_model(device, precision="fp32"):
    model = kiln.Model({**GRAPH, "precision": precision}, device=device)
    model.set_params(torch.rand(model.config.n_params) - 0.5)
    return model


def inputs(device):
    return {"position": plain.points(device), "code": torch.rand(300, 2, device=device)}


@pytest.mark.parametrize(("precision", "dtype"), [("fp32", torch.float32), ("fp16", torch.float16)])
def test_a_graph_agrees_with_plain_pytorch(device, precision, dtype):
    model, x = lively_model(device, precision), inputs(device)
    exact = {name: value.double().requires_grad_() for name, value in x.items()}
    params = torch.tensor(model.params(), dtype=torch.float64, device=device, requires_grad=True)
    want = twin(**exact, params=params)
    dy = {name: torch.randn_like(value).float() for name, value in want.items()}
    sum((want[name] * dy[name]).sum() for name in want).backward()

    tolerance = plain.TOLERANCE[dtype]
    got, dx = model.infer(x), model.backward(x, dy)
    assert list(got) == ["color", "density"]
    assert all(error(got[name], want[name]) < tolerance for name in want)
    assert all(error(dx[name], exact[name].grad) < tolerance for name in x)
    for name, (offset, (rows, cols)) in model.config.blocks.items():
        block = slice(offset, offset + rows * cols)
        assert error(model.gradients()[block], params.grad[block]) < tolerance, name


def test_outputs_on_request(device):
    model, x = lively_model(device), inputs(device)
    whole = model.infer(torch.cat(list(x.values()), 1))
    position = {"position": x["position"]}
    assert error(model.infer(position, outputs="density")["density"], whole[:, 3:]) < 1e-5
    out = {"density": torch.zeros(300, 1, device=device)}
    assert model.infer(position, out=out)["density"] is out["density"]
    assert error(out["density"], whole[:, 3:]) < 1e-5
    assert list(model.infer_with_gradient(position, outputs="density")[1]) == ["position"]
    assert kiln.Config(GRAPH, outputs="density").outputs == {"density": 1}
    with pytest.raises(kiln.Error, match="code is missing"):
        model.infer(position)
    with pytest.raises(kiln.Error, match="color, density"):
        model.infer(x, outputs=["colour"])


def test_training_by_name_and_blocks(device):
    model, x = kiln.Model(kiln.Config(GRAPH, overrides={"nodes.color.frozen": True}), device=device), inputs(device)
    model.set_block("color.weights0", np.eye(16))
    with pytest.raises(ValueError, match="shape"):
        model.set_block("trunk.weights0", np.zeros((16, 32)))
    trainer, losses = kiln.Trainer(model), []
    for _ in range(150):
        trainer.step(x, {"color": x["position"] / 4, "density": 1 + x["position"][:, :1]})
        losses.append(trainer.loss())
    assert losses[-1] < losses[0] / 2
    assert (model.block("color.weights0") == np.eye(16)).all()


def lively_module(device):
    return plain.randomized(tcnn.Module({**GRAPH, "precision": "fp32"}, device=device))


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
def test_a_module_takes_and_gives_names(device, compiled):
    module, weights = lively_module(device), torch.tensor([2, 0.5, 1], device=device)
    call = torch.compile(module, fullgraph=True, backend="aot_eager") if compiled else module
    position = plain.points(device).view(10, 30, 3).requires_grad_()
    code = torch.rand(10, 1, 2, device=device, requires_grad=True)
    # Level weights scale the tables, and `max_level` leaves the last one out.
    scales = torch.cat([torch.ones(1568), torch.full((128,), 2), torch.full((1024,), 0.5), torch.zeros(2048)])
    params = module.params.double() * scales.to(device)
    want = twin(position.view(300, 3).double(), code.expand(10, 30, 2).reshape(300, 2).double(), params)
    got = call({"position": position}, code=code, level_weights=weights, max_level=0.5)
    got["alone"] = call(position=position, outputs="density", level_weights=weights, max_level=0.5)["density"]
    want["alone"] = want["density"]
    assert [value.shape for value in got.values()] == [(10, 30, 3), (10, 30, 1), (10, 30, 1)]
    assert all(error(got[name].flatten(0, 1), want[name]) < 1e-4 for name in want)
    gradients = (
        torch.autograd.grad(sum(value.square().sum() for value in outputs.values()), (position, code, module.params))
        for outputs in (got, want)
    )
    assert max(map(error, *gradients)) < 1e-4


def test_a_schedule_may_go_on_before_the_backward_pass(device):
    module, x = plain.model(device), plain.points(device)
    level, weights = torch.tensor(0.5), torch.tensor([2, 0.5, 1], device=device)
    outputs = [module(x, max_level=level, level_weights=weights) for _ in range(2)]
    (want,) = torch.autograd.grad(outputs[0].sum(), module.params)
    level += 1
    weights.data.zero_()
    assert error(torch.autograd.grad(outputs[1].sum(), module.params)[0], want) < 1e-5


def test_an_input_may_be_named_x_and_outputs_may_be_changed():
    nodes = [{"name": "y", "otype": "Formula", "formula": "x * t"}]
    ports = {"inputs": [{"name": "x", "n_dims": 2}, {"name": "t", "n_dims": 1}], "outputs": ["y[0]", "y[1]"]}
    x = torch.ones(1, 2, requires_grad=True)
    first, second = tcnn.Module(ports | {"nodes": nodes}, device="cpu")(x=x, t=torch.tensor([3.0])).values()
    (first.mul_(2) + second).backward()
    assert x.grad.tolist() == [[6, 3]]
    assert plain.model("cpu")(x=torch.rand(5, 3)).shape == (5, 2)


def test_a_modules_mistakes_are_named():
    module, x = lively_module("cpu"), inputs("cpu")
    for arguments, message in [
        ({"position": x["position"]}, "code is missing"),
        ({**x, "time": x["code"]}, "no input named time"),
        ({**x, "code": x["position"]}, r"code of shape \[\.\.\., 2\]"),
        ({**x, "outputs": "colour"}, "some of color, density"),
        ({**x, "level_weights": [1, 2]}, "have 3 levels"),
        ({**x, "level_weights": torch.ones(3, requires_grad=True)}, "by the level weights"),
    ]:
        with pytest.raises((ValueError, RuntimeError), match=message):
            module(**arguments)


def test_a_module_of_some_outputs_keeps_to_them():
    module = tcnn.Module(kiln.Config(GRAPH, outputs="density"), device="cpu")
    for each in (
        module,
        copy.deepcopy(module),
        tcnn.to_module(module),
        tcnn.Module(copy.copy(module.config), device="cpu"),
    ):
        assert list(each(position=plain.points("cpu"))) == ["density"]


def test_instance_indices(device):
    config = {"n_input_dims": 3, "n_output_dims": 2, "encoding": GRID, "network": MLP, "precision": "fp32"}
    module = plain.randomized(tcnn.Module(config | {"n_instances": 3}, device=device))
    x, instance = plain.points(device), torch.randint(3, (300,), device=device)
    want = torch.stack([plain.evaluate(x, params) for params in module.params.view(3, -1)])[instance, range(300)]
    assert error(module(x, instance=instance), want) < 1e-4
    assert module.blocks()["network.weights2"].shape == (3, 2, 16)


def test_blocks_are_views_in_their_true_shapes():
    module = lively_module("cpu")
    blocks = module.blocks()
    assert {name: tuple(block.shape) for name, block in blocks.items()} == {
        **{"trunk.weights0": (32, 6), "trunk.weights1": (9, 32), "color.weights0": (16, 10), "color.weights1": (3, 16)},
        **{"color.bias0": (16,), "color.bias1": (3,)},
        **{"features.level0": (4, 4, 4, 2), "features.level1": (8, 8, 8, 2), "features.level2": (1024, 2)},
    }
    blocks["color.bias1"].sum().backward()
    assert module.params.grad.nonzero().flatten().tolist() == [1552, 1553, 1554]

    grid = tcnn.Encoding(2, {"otype": "DenseGrid", "n_levels": 1, "base_resolution": 5}, dtype=torch.float32).cpu()
    with torch.no_grad():
        grid.blocks()["encoding.level0"][1, 3] = 7
    assert grid(torch.tensor([2.5, 0.5]) / 4).tolist() == [7, 7]


@pytest.mark.parametrize(
    ("keys", "centre", "radius"),
    [
        ({"encoding": {"otype": "Frequency", "n_frequencies": 4, "include_input": True}}, 0, 0.5),
        ({"encoding": {**GRID, "include_input": True}}, 0.5, 0.25),
        ({"encoding": {"otype": "Identity", "scale": 2, "offset": -1}, "input_range": [[2, 8]] * 3}, 5, 1.5),
    ],
)
@pytest.mark.parametrize(
    "network", [{"n_hidden_layers": 1}, {"activation": "Softplus", "sharpness": 100, "skip_connections": [2]}]
)
def test_a_geometric_start_is_a_sphere(keys, centre, radius, network):
    network = {"n_neurons": 64, "n_hidden_layers": 3, "bias": True, "initialization": "geometric", **network}
    module = tcnn.Module(kiln.Config({**keys, "network": network}, 3, 4), device="cpu")
    directions = F.normalize(torch.randn(200, 3))
    for share in 0.5, 1, 1.5:
        distance = module(centre + share * radius * directions)[:, 0] / radius
        assert (distance - (share - 1)).abs().max() < 0.12


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
@pytest.mark.parametrize("convert", [lambda module: module, tcnn.to_module], ids=["fused", "plain"])
def test_transforms_of_several_outputs(device, convert):
    module = tcnn.Module({**GRAPH, "precision": "fp32"}, device=device)
    module.params.data.uniform_(-0.5, 0.5)
    called, (position, code) = convert(module), (rows[:5] for rows in inputs(device).values())

    def own(position, code):
        return called(position=position, code=code)

    def written_out(position, code):
        return {name: y[0] for name, y in twin(position[None], code[None], module.params.detach()).items()}

    for transform in (lambda f: f), torch.func.jacfwd, torch.func.hessian:
        got = torch.func.vmap(transform(own))(position, code)
        want = transform(written_out)(position[2], code[2])
        assert all(error(got[name][2], want[name]) < 1e-3 for name in want)
