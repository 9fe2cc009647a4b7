"""Graphs through kiln.Model and kiln.Trainer, against the same model in plain float64 PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import kiln
import plain
from support import GRID, error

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
