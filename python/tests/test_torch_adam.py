"""kiln's Adam, against PyTorch's own."""

import copy
import io

import pytest
import torch
from torch import nn

import kiln.torch as tcnn
import plain
from kiln.torch.optim import Adam
from support import GRID, MLP, error

MATRICES = 768


def pair(device):
    """A kiln module before a layer of PyTorch's, twice."""
    model = nn.Sequential(plain.model(device), nn.Linear(2, 2).to(device))
    return model, copy.deepcopy(model)


def flat(model):
    return nn.utils.parameters_to_vector(model.parameters()).detach()


def step_on_noise(*trained, steps=4):
    """Gives each model the same gradients, none of them 0. Returns how far each one moved."""
    starts = [flat(model) for model, _ in trained]
    for _ in range(steps):
        gradients = [torch.randn_like(param) for param in trained[0][0].parameters()]
        for model, optimizer in trained:
            for param, gradient in zip(model.parameters(), gradients, strict=True):
                param.grad = gradient.clone()
            optimizer.step()
    return [flat(model) - start for (model, _), start in zip(trained, starts, strict=True)]


@pytest.mark.parametrize(
    "options",
    [{}, {"betas": (0.0, 0.5), "eps": 0.1}, {"weight_decay": 0.7, "maximize": True}, {"amsgrad": True}],
    ids=str,
)
def test_a_step_with_no_zeros_is_pytorchs(device, options):
    ours, theirs = pair(device)
    optimizers = Adam(ours.parameters(), 0.01, **options), torch.optim.Adam(theirs.parameters(), 0.01, **options)
    assert error(*step_on_noise(*zip((ours, theirs), optimizers, strict=True))) < 1e-5


def test_other_parameters_may_have_any_layout(device):
    def trained(kind):
        whole = torch.zeros(3, 4, device=device)
        params = nn.ParameterList([whole[:, :3], torch.zeros(3, 3, device=device).T, torch.zeros(3, 3, device=device)])
        optimizer = kind(params.parameters(), 1, eps=1)
        for param in params:
            param.grad = torch.arange(9.0, device=device).view(3, 3)
        stale = params[2].square().sum()
        optimizer.step()
        with pytest.raises(RuntimeError, match="inplace"):
            stale.backward()
        return torch.cat([whole, *params], 1)

    assert error(trained(Adam), trained(torch.optim.Adam)) < 1e-6


def test_groups_add_their_blocks_to_the_constructors():
    first, later = plain.model("cpu"), plain.model("cpu")
    group = {"params": first.parameters(), "blocks": {"*.level0": {"lr": 3}}}
    optimizer = Adam([group], 1, blocks={"encoding": {"lr": 2}})
    optimizer.add_param_group({"params": later.parameters()})
    for module in first, later:
        module.params.data.zero_()
        module.params.grad = -torch.ones_like(module.params)
    optimizer.step()
    assert first.params[[0, MATRICES, -1]].tolist() == pytest.approx([1, 3, 2])
    assert later.params[[0, MATRICES, -1]].tolist() == pytest.approx([1, 2, 2])


def test_decoupled_decay_and_a_rate_in_a_tensor(device):
    ours, theirs = pair(device)
    own = Adam(ours.parameters(), torch.tensor(0.01, device=device), weight_decay=2, decoupled_weight_decay=True)
    adamw = torch.optim.AdamW(theirs.parameters(), 0.01, weight_decay=2)
    assert error(*step_on_noise((ours, own), (theirs, adamw))) < 1e-5


def test_only_table_entries_rest(device):
    module = plain.model(device)
    optimizer = Adam(module.parameters(), 0.01, weight_decay=0.1)
    step_on_noise((module, optimizer))
    state = optimizer.state[module.params]
    before = torch.stack([module.params.detach(), state["exp_avg"], state["exp_avg_sq"]])
    # As DDP's buckets may give it, this gradient is not aligned.
    for gradient in torch.randn_like(module.params), torch.randn(len(module.params) + 1, device=device)[1:]:
        gradient[::3] = gradient[2000:3000] = 0
        module.params.grad = gradient
        optimizer.step()
        moved = torch.stack([module.params.detach(), state["exp_avg"], state["exp_avg_sq"]]) != before
        assert moved[:, :MATRICES].all()
        assert torch.equal(moved[:, MATRICES:].any(0), gradient[MATRICES:] != 0)


def test_settings_by_block_follow_a_scheduler(device):
    module = plain.model(device)
    blocks = nn.ParameterList(block.detach().clone() for block in module.blocks(padded=True).values())
    own = Adam(module.parameters(), 0.01, blocks={"encoding": {"lr": 0.1}, "*.level1": {"weight_decay": 3}})
    rates = [{}, {}, {}, {"lr": 0.1}, {"lr": 0.1, "weight_decay": 3}, {"lr": 0.1}]
    split = torch.optim.Adam([{"params": block, **keys} for block, keys in zip(blocks, rates, strict=True)], 0.01)
    schedulers = [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5) for optimizer in (own, split)]
    start = flat(module)
    for _ in range(4):
        for block in blocks:
            block.grad = torch.randn_like(block)
        module.params.grad = torch.cat([block.grad.flatten() for block in blocks])
        for stepper in own, split, *schedulers:
            stepper.step()
    assert error(flat(module) - start, flat(blocks) - start) < 1e-5


def test_bad_settings():
    params = list(plain.model("cpu").parameters())
    with pytest.raises(ValueError, match="lr, eps"):
        Adam(params, lr=-1)
    with pytest.raises(ValueError, match="betas"):
        Adam(params, betas=(0.9, 1))
    module = plain.model("cpu")
    with pytest.raises(ValueError, match=r"'grid' matches none.*encoding\.level0"):
        Adam(module.parameters(), blocks={"grid": {"lr": 1}})
    with pytest.raises(ValueError, match="must be above 0"):
        Adam([{"params": module.parameters(), "lr": 0}], blocks={"encoding": {"lr": 1}})
    with pytest.raises(ValueError, match="takes an lr and a weight_decay"):
        Adam([{"params": module.parameters(), "blocks": {"encoding": {"rate": 1}}}])
    optimizer = Adam(module.parameters())
    step_on_noise((module, optimizer))
    module.params.data = torch.zeros(7)
    with pytest.raises(RuntimeError, match=r"3968 contiguous float32.*one is 7"):
        optimizer.step()


@pytest.mark.parametrize(("first", "second"), [(Adam, Adam), (torch.optim.Adam, Adam), (Adam, torch.optim.Adam)])
def test_a_state_dict_moves_between_the_two(device, first, second):
    model, resumed = pair(device)
    optimizer, later = first(model.parameters(), 0.01), second(resumed.parameters())
    step_on_noise((model, optimizer))
    torch.save((model.state_dict(), optimizer.state_dict()), file := io.BytesIO())
    for target, state in zip((resumed, later), torch.load(io.BytesIO(file.getvalue()), "cpu"), strict=True):
        target.load_state_dict(state)
    copied = copy.deepcopy((resumed, later))
    want, *got = step_on_noise((model, optimizer), (resumed, later), copied)
    assert max(error(moved, want) for moved in got) < 1e-5


def test_a_grad_scaler_skips_and_unscales(device):
    ours, theirs = pair(device)
    start, x = flat(ours), plain.points(device)
    for model, kind in (ours, Adam), (theirs, torch.optim.Adam):
        # With so large an epsilon, a step is as large as its gradient.
        optimizer, scaler = kind(model.parameters(), 10, eps=100), torch.amp.GradScaler(device)
        for factor in torch.inf, 1, 1:
            optimizer.zero_grad()
            scaler.scale(factor * model(x).square().mean()).backward()
            scaler.step(optimizer)
            scaler.update()
        assert [state["step"] for state in optimizer.state.values()] == [2, 2, 2]
    assert error(flat(ours) - start, flat(theirs) - start) < 1e-3
    assert error(ours[0].params.grad, theirs[0].params.grad) < 1e-3


def test_hooks_closures_and_a_step_before_the_backward_pass(device):
    module, x, calls = plain.model(device), plain.points(device), []
    optimizer = Adam(module.parameters())
    optimizer.register_step_post_hook(lambda *_: calls.append("hook"))
    stale = module(x)
    assert optimizer.step(lambda: module(x).sum().backward() or "loss") == "loss"
    assert calls == ["hook"]
    assert error(module(x), plain.twin(module)(x)) < 1e-4
    with pytest.raises(RuntimeError, match=r"in ?place"):
        stale.sum().backward()


def test_frozen_nodes_and_instances_with_no_rows_rest(device):
    nodes = [{"name": "grid", "input": "x", "frozen": True, **GRID}, {"name": "y", "input": "grid", **MLP}]
    nodes[1]["n_output_dims"] = 2
    graph = {"inputs": [{"name": "x", "n_dims": 3}], "nodes": nodes, "outputs": "y", "n_instances": 3}
    module = plain.randomized(tcnn.Module(graph | {"precision": "fp32"}, device=device))
    before = {name: block.detach().clone() for name, block in module.blocks().items()}
    module(plain.points(device), instance=torch.arange(300, device=device) % 2 * 2).sum().backward()
    with pytest.raises(ValueError, match="would move a frozen node"):
        Adam(module.parameters(), weight_decay=0.1, amsgrad=True).step()
    Adam(module.parameters(), weight_decay=0.1).step()
    for name, block in module.blocks().items():
        moved = (block != before[name]).flatten(1).any(1).tolist()
        assert moved == [name.startswith("y"), False, name.startswith("y")]


def test_a_captured_step(gpu):
    models, x = pair(gpu), plain.points(gpu)
    start = flat(models[0])

    def stepper(model):
        optimizer = Adam(model.parameters(), 0.01, eps=1e-3)

        def step():
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()

        return step

    captured, eager = map(stepper, models)
    with torch.cuda.stream(torch.cuda.Stream()):
        captured()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured()
    for step in [graph.replay] * 4 + [eager] * 5:
        step()
    assert error(flat(models[0]) - start, flat(models[1]) - start) < 1e-3


@pytest.mark.filterwarnings("ignore")
def test_a_compiled_step(device):
    eager, compiled = pair(device)
    optimizers = Adam(eager.parameters(), 0.01), Adam(compiled.parameters(), 0.01)
    optimizers[1].step = torch.compile(optimizers[1].step, backend="aot_eager")
    assert error(*step_on_noise(*zip((eager, compiled), optimizers, strict=True))) < 1e-5


def test_a_block_keeps_its_rate_under_pytorchs_state():
    module = plain.model("cpu")
    theirs = torch.optim.Adam(module.parameters(), 0.01)
    torch.optim.lr_scheduler.ConstantLR(theirs, 0.5)
    ours = Adam(module.parameters(), 1e-4, blocks={"encoding": {"lr": 0.03}})
    ours.load_state_dict(theirs.state_dict())
    (moved,) = step_on_noise((module, ours), steps=1)
    assert [moved[:MATRICES].abs().max(), moved[MATRICES:].abs().max()] == pytest.approx([0.005, 0.015], rel=1e-3)


def test_bad_blocks_are_refused_whenever_they_come():
    first, later = plain.model("cpu"), plain.model("cpu")
    optimizer = Adam(first.parameters())
    with pytest.raises(ValueError, match="matches none"):
        optimizer.add_param_group({"params": later.parameters(), "blocks": {"grid": {"lr": 1}}})
    optimizer.add_param_group({"params": later.parameters()})
    optimizer.param_groups[0]["blocks"] = {"encoding": {"learning_rate": 1}}
    with pytest.raises(ValueError, match="takes an lr"):
        step_on_noise((first, optimizer))
