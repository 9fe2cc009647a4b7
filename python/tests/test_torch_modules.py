"""The interface, and what programs written for tinycudann do with it."""

import collections
import copy
import io
import json
import pickle
import sys
import types

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import kiln
import kiln.torch as tcnn
import plain
from plain import TOLERANCE
from support import GRID, MLP, ROOT, error, python


def test_attributes():
    fused = tcnn.NetworkWithInputEncoding(n_input_dims=3, n_output_dims=2, encoding_config=GRID, network_config=MLP)
    network = tcnn.Network(n_input_dims=5, n_output_dims=2, network_config=MLP, seed=7)
    encoding = tcnn.Encoding(n_input_dims=3, encoding_config=GRID, dtype=torch.float32)
    for module, expected in [
        (fused, (3, 2, 1337, torch.float, 128.0, 3968)),
        (network, (5, 2, 7, torch.float, 128.0, 768)),
        (encoding, (3, 6, 1337, torch.float, 1.0, 3200)),
    ]:
        sizes = module.n_input_dims, module.n_output_dims
        assert (*sizes, module.seed, module.dtype, module.loss_scale, *module.params.shape) == expected
        assert list(module.state_dict()) == ["params"]
        assert module.params.dtype == torch.float32
        assert module.params.is_cuda == torch.cuda.is_available()
        assert module.native_tcnn_module.n_params() == expected[-1]
        assert module.jit_fusion is False
        module.jit_fusion = tcnn.supports_jit_fusion()
        assert module.jit_fusion is True
    assert (fused.encoding_config, fused.network_config) == (GRID, MLP)
    assert "'n_levels': 3" in repr(encoding)
    tcnn.free_temporary_memory()


def test_initial_parameters_are_tinycudanns():
    recorded = json.loads((ROOT / "tests/data/vectors/init_xavier_two_grids.json").read_text())
    config, expected = recorded["config"], recorded["expected"]
    params = tcnn.NetworkWithInputEncoding(5, 3, config["encoding"], config["network"]).params
    assert error(params[expected["module_network"]["index"]], expected["module_network"]["value"]) < 1e-6
    assert error(params[2048:][expected["module_encoding"]["index"]], expected["module_encoding"]["value"]) < 1e-6


def test_a_tinycudann_state_dict_gives_tinycudanns_outputs(device):
    recorded = json.loads((ROOT / "tests/data/vectors/net_hashgrid_relu_64x2.json").read_text())

    def bits(stream, count):  # The recipe of tests/data/vectors/README.md.
        h = np.arange(count, dtype=np.uint32) + np.uint32(0x9E3779B9 * (16 * recorded["seed"] + stream) % 2**32)
        for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
            h = (h ^ (h >> shift)) * np.uint32(factor)
        return h ^ (h >> 16)

    scales = np.concatenate([np.full(count, 2.0**exponent) for count, exponent in recorded["param_segments"]])
    file = io.BytesIO()
    torch.save({"field.params": torch.tensor(((bits(0, len(scales)) >> 21) / 1024 - 1) * scales).float()}, file)
    module = tcnn.NetworkWithInputEncoding(3, 3, recorded["config"]["encoding"], recorded["config"]["network"])
    torch.nn.ModuleDict({"field": module}).to(device).load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    x = torch.tensor((2 * (bits(1, 96) >> 12) + 1) * 2.0**-21, device=device).view(32, 3)
    assert error(module(x), recorded["expected"]["output"]) < recorded["tolerance"]["output"]


def test_a_network_pads_with_ones(device):
    module = tcnn.Network(5, 2, MLP, device=device)
    x = torch.rand(100, 5, device=device)
    want = plain.mlp(F.pad(x.double(), (0, 11), value=1), module.params.double())
    assert error(module(x), want) < TOLERANCE[torch.half]


def test_configs_as_programs_build_them():
    clean = tcnn.NetworkWithInputEncoding(3, 2, {**GRID, "per_level_scale": 1.5}, {**MLP, "activation": "LeakyReLU"})
    grid = {**GRID, "n_levels": np.int64(3), "base_resolution": 4.0, "per_level_scale": np.float32(1.5)}
    grid |= {"log2_hashmap_size": torch.tensor(10), "include_xyz": np.True_, "bound": np.inf, "to": torch.device, 1: 2}
    network = types.MappingProxyType({**MLP, "activation": "Leaky ReLU", "n_neurons": np.array(16)})
    with pytest.warns(kiln.KilnWarning) as caught:
        built = tcnn.NetworkWithInputEncoding(np.int64(3), np.int32(2), collections.UserDict(grid), network)
    assert built.config.to_dict() == clean.config.to_dict()
    assert {warning.filename for warning in caught} == {__file__}
    assert any("encoding.include_xyz: unknown key" in str(warning.message) for warning in caught)


def test_bad_arguments():
    with pytest.raises(RuntimeError, match=r"encoding\.otype.*Nope"):
        tcnn.Encoding(3, {"otype": "Nope"})
    with pytest.raises(ValueError, match="dtype"):
        tcnn.Encoding(3, GRID, dtype=torch.float64)
    with pytest.raises(ValueError, match="n_output_dims"):
        tcnn.Network(3, 0, MLP)
    module = plain.model("cpu")
    for bad in torch.zeros(4, 2), torch.tensor(1.0):
        with pytest.raises(RuntimeError, match=r"shape \[\.\.\., 3\]"):
            module(bad)
    module.params.data = torch.zeros(7)
    with pytest.raises(RuntimeError, match=r"params has shape \(7,\)"):
        module(torch.zeros(4, 3))
    with pytest.raises(RuntimeError, match="not on meta"):
        plain.model("cpu").to("meta")(torch.zeros(4, 3, device="meta"))


LAYOUTS = {
    "transposed": lambda x: x.T.contiguous().T,
    "sliced": lambda x: F.pad(x, (1, 1)).repeat_interleave(2, 0)[::2, 1:4],
    "batched": lambda x: x.view(4, 5, 15, 3).transpose(0, 2),
    "expanded": lambda x: x[:1].expand(50, 3),
    "one vector": lambda x: x[0],
    "double": lambda x: x.double(),
    "half": lambda x: x.half(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_and_types(device, layout):
    module = plain.model(device)
    x = LAYOUTS[layout](plain.points(device))
    dy = torch.randn(2, device=device).expand(*x.shape[:-1], 2)
    got = plain.gradients(module, x, module.params, dy)
    want = plain.gradients(lambda x: plain.twin(module)(x.reshape(-1, 3)).view(dy.shape), x, module.params, dy)
    assert got[1].dtype == x.dtype
    for result, expected in zip(got, want, strict=True):
        assert error(result, expected) < TOLERANCE.get(result.dtype, 1e-4)


@pytest.mark.parametrize("shape", [(0, 3), (4, 0, 3)])
def test_no_rows(device, shape):
    module = plain.model(device)
    x = torch.zeros(shape, device=device, requires_grad=True)
    y = module(x)
    assert y.shape == (*shape[:-1], 2)
    (dx,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    (y.sum() + dx.sum()).backward()
    assert x.grad.shape == shape
    assert torch.equal(module.params.grad, torch.zeros_like(module.params))


def test_an_encoding_with_no_parameters(device):
    module = tcnn.Encoding(2, {"otype": "Frequency", "n_frequencies": 1}, dtype=torch.float32, device=device)
    x = torch.rand(50, 2, device=device)
    module(x).sum().backward()
    assert module.params.shape == module.params.grad.shape == (0,)
    module(x.requires_grad_()).sum().backward()
    assert error(x.grad, torch.pi * (torch.cos(torch.pi * x) - torch.sin(torch.pi * x))) < 1e-4


def test_every_way_to_change_the_parameters_is_seen(device):
    module, x = plain.model(device), plain.points(device)

    def fresh(count=1):
        return torch.rand(count * len(module.params) + 1, device=device) - 0.5

    for change in [
        lambda: module.params.data.mul_(-1),
        lambda: module.params.data[800:].uniform_(-1, 1),
        lambda: setattr(module.params, "data", fresh()[1:]),  # Not aligned.
        lambda: setattr(module.params, "data", fresh(2)[1::2]),
        lambda: setattr(module, "params", torch.nn.Parameter(fresh()[:-1])),
        module.half,
    ]:
        module(x)
        change()
        for mode in torch.inference_mode, torch.enable_grad:
            with mode():
                assert error(module(x), plain.twin(module)(x)) < 1e-4


def test_gradients_accumulate_and_can_be_edited(device):
    module, x = plain.model(device), plain.points(device)
    module(x).sum().backward()
    once = module.params.grad.clone()
    module.params.grad[:768] = 0
    module(x).sum().backward()
    assert error(module.params.grad, torch.cat([once[:768], 2 * once[768:]])) < 1e-5


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
def test_copies_are_equal_and_apart(device, duplicate):
    module, x = plain.model(device), plain.points(device)
    y = module(x)
    other = duplicate(module)
    module.params.data.zero_()
    assert torch.equal(other(x), y)
    assert not module(x).any()


def test_a_checkpoint_goes_to_the_command_and_back(device, tmp_path):
    module, x = plain.model(device), plain.points("cpu")
    tcnn.save(module, tmp_path / "a.safetensors")
    np.save(tmp_path / "x.npy", x.numpy())
    common = "--input", "x.npy", "--device", device
    python("-m", "kiln", "infer", "a.safetensors", *common, "--output", "y.npy", cwd=tmp_path)
    assert error(np.load(tmp_path / "y.npy"), plain.twin(module)(x.to(device))) < 1e-4
    loaded = tcnn.load(tmp_path / "a.safetensors", device="cpu")
    assert error(loaded(x), np.load(tmp_path / "y.npy")) < 1e-4


@pytest.mark.parametrize("make", [lambda: tcnn.Encoding(3, GRID), lambda: tcnn.Network(3, 2, MLP)])
def test_a_checkpoint_keeps_one_part_alone(make, tmp_path):
    module, x = plain.randomized(make().cpu()), plain.points("cpu")
    tcnn.save(module, tmp_path / "a.safetensors")
    assert torch.equal(tcnn.load(tmp_path / "a.safetensors", device="cpu")(x), module(x))


def test_an_unedited_program_runs(tmp_path):
    (tmp_path / "beside.py").write_text("from tinycudann.modules import Encoding\n")
    (tmp_path / "program.py").write_text(
        "import sys, torch, tinycudann as tcnn, beside\n"
        "assert beside.Encoding is tcnn.Encoding and __name__ == '__main__'\n"
        "print(tcnn.Encoding(3, {'otype': 'SphericalHarmonics'}).cpu()(torch.rand(5, 3)).shape[1], *sys.argv[1:])\n"
    )
    done = python("-m", "kiln.torch", tmp_path / "program.py", "-m", "--help")
    assert (done.stdout, done.stderr) == ("16 -m --help\n", "")


def test_the_alias_does_not_hide_another_tinycudann(monkeypatch):
    monkeypatch.setitem(sys.modules, "tinycudann", types.ModuleType("tinycudann"))
    with pytest.raises(RuntimeError, match="already been imported"):
        tcnn.install_as_tinycudann()


@pytest.fixture
def aliased(monkeypatch):
    monkeypatch.setitem(sys.modules, "tinycudann", tcnn)


def test_the_alias_follows_the_kernels_that_tinycudann_would_run(aliased, monkeypatch):
    blob, x = {"otype": "OneBlob", "n_bins": 64}, torch.full((1, 1), 0.25)
    module = tcnn.Encoding(1, blob, device="cpu")
    opted_out = tcnn.Encoding(1, {**blob, "tcnn_kernels": "None"}, device="cpu")
    monkeypatch.delitem(sys.modules, "tinycudann")
    formula = tcnn.Encoding(1, blob, device="cpu")(x)
    assert torch.equal(opted_out(x), formula)

    # Bin 31 ends at the edge of bin 0 there, and bin 63 at that of bin 32.
    assert (module(x) - formula)[0, [31, 63]].tolist() == pytest.approx([-1, 1])
    assert torch.equal(pickle.loads(pickle.dumps(module))(x), module(x))
    module.jit_fusion = True
    assert torch.equal(module(x), formula)


def test_weights_keep_their_outputs_across_the_alias(monkeypatch):
    def make(seed):
        blob = {"otype": "OneBlob", "n_bins": 64}
        return torch.nn.Sequential(tcnn.NetworkWithInputEncoding(1, 1, blob, MLP, seed, device="cpu"))

    own, other = make(1), make(2)
    monkeypatch.setitem(sys.modules, "tinycudann", tcnn)
    aliased, x = make(1), torch.rand(50, 1)
    assert not torch.equal(aliased(x), own(x))
    for source, target in (aliased, other), (own, aliased), (own, other):
        target.load_state_dict(pickle.loads(pickle.dumps(source.state_dict())))
        assert torch.equal(target(x), source(x))


def test_kilns_own_weights_are_never_repadded():
    narrow, wide = (tcnn.Network(n_inputs, 3, {"n_neurons": 64, "n_hidden_layers": 2}) for n_inputs in (16, 20))
    with pytest.raises(RuntimeError, match="another config"):
        wide.load_state_dict(narrow.state_dict())
    merged = wide.state_dict()
    merged["params"] = narrow.params.detach()  # As long as tinycudann's, padded to 8.
    wide.load_state_dict(merged)
    assert torch.equal(wide.blocks()["network.weights0"].flatten()[:20], narrow.params[:20])


def test_a_state_dict_from_elsewhere_names_the_indexing(recwarn):
    grid = {"otype": "HashGrid", "log2_hashmap_size": 17, "base_resolution": 65536, "n_levels": 1}
    module = tcnn.Encoding(2, grid, device="cpu")
    foreign = {"params": module.params.detach().clone()}
    module.load_state_dict(module.state_dict())
    tcnn.Encoding(2, {**grid, "indexing": "Legacy"}, device="cpu").load_state_dict(foreign)
    small = tcnn.Encoding(3, GRID, device="cpu")
    small.load_state_dict({"params": small.params.detach().clone()})
    assert not recwarn
    with pytest.warns(UserWarning, match="indexing.*Legacy"):
        module.load_state_dict(foreign)


def test_a_state_dict_from_elsewhere_names_the_kernels(recwarn):
    network = {"n_neurons": 16, "n_hidden_layers": 1}

    def load(**encoding):
        module = tcnn.NetworkWithInputEncoding(2, 1, {"otype": "OneBlob", **encoding}, network, device="cpu")
        module.load_state_dict({"params": module.params.detach().clone()})

    load(n_bins=32)
    load(n_bins=64, tcnn_kernels="None")
    assert not recwarn
    with pytest.warns(kiln.KilnWarning, match="tcnn_kernels to Precompiled"):
        load(n_bins=64)


def test_a_tiled_grid_with_constant_levels_trains_only_stored_weights():
    module, x = tcnn.Encoding(3, {"otype": "TiledGrid"}, device="cpu"), plain.points("cpu")
    with pytest.raises(kiln.Error, match="cannot train a new model"):
        module(x)
    with pytest.warns(kiln.KilnWarning, match="indexing"):
        module.load_state_dict({"params": torch.rand_like(module.params)})
    module(x).sum().backward()
    assert module.params.grad.abs().sum() > 0
