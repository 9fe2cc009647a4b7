"""The configs of examples/models agree with plain PyTorch, and train."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import kiln
import plain_models
from support import ROOT, error

NAMES = sorted(file.stem for file in (ROOT / "examples/models").glob("*.json"))
LOSSES = {"neus": F.l1_loss, "radiance_cache": lambda p, t: F.mse_loss(p.log1p(), t.log1p())}
# fp32 rounds a position on a level of 2048 cells, or in the tenth octave, by about 1e-4 of a cell.
TOLERANCE = 2e-3


def config_of(name, **overrides):
    return kiln.Config(ROOT / f"examples/models/{name}.json", overrides=overrides, strict=True)


def rows_for(name, config, rows):
    x = torch.rand(rows, config.n_input_dims)
    if "direction" in config.inputs:
        x[:, 3:6] = F.normalize(x[:, 3:6] - 0.5)
    if name == "nerfacto":
        x[:, :3] = torch.randn(rows, 3)
    if name in ("nerfacto", "materials"):
        x[:, -1] = torch.randint(256, (rows,))
    return x


def target_for(x, config):
    return 0.5 + 0.4 * torch.sin(3 * x[:, :1] + 2 * x[:, 1:2] + torch.arange(config.n_output_dims))


@pytest.mark.parametrize("name", NAMES)
def test_outputs_loss_and_gradients_agree_with_plain_pytorch(device, name):
    config = config_of(name, precision="fp32")
    model = kiln.Model(config, device=device)
    # Tables and biases start near 0, where a wrong one would not show.
    start = torch.tensor(model.params())
    model.set_params(torch.where(start.abs() > 1e-4, start, (torch.rand_like(start) - 0.5) / 4))
    blocks = {
        block: torch.tensor(model.block(block), dtype=torch.float64, requires_grad=True) for block in config.blocks
    }
    x = rows_for(name, config, 64)
    target, exact = target_for(x, config), x.double().requires_grad_()

    want = getattr(plain_models, name)(exact, blocks)
    loss = LOSSES.get(name, F.mse_loss)(want, target.double())
    want.retain_grad()
    loss.backward()
    assert error(model.infer(x), want) < TOLERANCE
    assert error(model.backward(x, want.grad.float()), exact.grad) < TOLERANCE

    trainer = kiln.Trainer(model)
    trainer.step(x, target)
    assert trainer.loss() == pytest.approx(loss.item(), rel=TOLERANCE)
    by_instance = model.gradients().reshape(config.n_instances, -1)
    for block, (offset, (rows, cols)) in config.blocks.items():
        got = by_instance[:, offset : offset + rows * cols]
        assert error(got, blocks[block].grad.reshape(got.shape)) < TOLERANCE, block


@pytest.mark.parametrize("name", NAMES)
def test_it_trains(device, name):
    """A GPU learns from new rows at each step. The CPU has time only for a few, and for small tables."""
    on_gpu = device == "cuda"
    smaller = {"nerfacto": {"nodes.features.log2_hashmap_size": 12}, "k_planes": {"nodes.planes.base_resolution": 4}}
    config = config_of(name, **({} if on_gpu else smaller.get(name, {})))
    trainer, losses = kiln.Trainer(kiln.Model(config, device=device)), []
    x = rows_for(name, config, 32)
    for _ in range(300 if on_gpu else 40):
        x = rows_for(name, config, 8192) if on_gpu else x
        trainer.step(x, target_for(x, config))
        losses.append(trainer.loss())
    assert trainer.status().skipped_steps == 0
    assert losses[-1] < losses[0] / 3
    if on_gpu:
        x = rows_for(name, config, 8192)
        target = target_for(x, config)
        assert F.mse_loss(trainer.model.infer(x), target) < target.var(0).mean() / 4


def test_weights_for_levels_and_rows(device):
    grid = {"otype": "Permutohedral", "n_levels": 3, "log2_hashmap_size": 8}
    model = kiln.Model(kiln.Config({"encoding": grid, "loss": {"otype": "L2"}}, 3, only="encoding"), device=device)
    model.set_params(torch.rand(model.config.n_params))
    x, levels = torch.rand(50, 3, device=device), torch.tensor([1, 0.5, 0], device=device)
    assert model.config.n_level_weights == 3
    y = model.infer(x)
    for given in (levels, levels.tolist()):
        assert error(model.infer(x, level_weights=given), y * levels.repeat_interleave(2)) < 1e-3

    trainer, target = kiln.Trainer(model), torch.zeros_like(y)
    target[10:] = np.nan
    trainer.step(x, target, row_weights=np.arange(50) < 10)
    assert trainer.loss() == pytest.approx(y[:10].square().sum().item() / y.numel(), rel=1e-3)
    with pytest.raises(ValueError, match="50 rows, but there are 49"):
        trainer.step(x, target, row_weights=np.ones(49))
    with pytest.raises(kiln.Error, match="2 level weights"):
        model.infer(x, level_weights=[1, 1])
