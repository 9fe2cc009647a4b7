"""`to_module` against the library's reference maths, and `from_module` against the layers that it fuses."""

import json
import os

import pytest
import torch
from torch import nn

import kiln
import kiln.torch as tcnn
import plain
from support import GRID, MLP, ROOT, error

MODELS = sorted((ROOT / "examples/models").glob("*.json"))
HARMONICS = {"otype": "SphericalHarmonics", "degree": 3}
ENCODINGS = [
    *({**GRID, "hash": name} for name in ("Prime", "ReversedPrime", "BaseConvert", "Rng")),
    {**GRID, "interpolation": "Nearest", "fixed_point_pos": True},
    {**GRID, "n_levels": 16, "indexing": "Legacy", "log2_hashmap_size": 17, "base_resolution": 16},
    {**GRID, "otype": "Permutohedral"},
    {**GRID, "otype": "Planes", "reduction": "Sum", "interpolation": "Smoothstep"},
    {"otype": "RandomFourier", "n_frequencies": 5, "include_input": True},
    {"otype": "OneBlob", "n_bins": 64, "tcnn_kernels": "Precompiled"},
    {"otype": "TriangleWave", "n_frequencies": 5},
    {**HARMONICS, "tcnn_kernels": "JIT"},
    {
        "otype": "Composite",
        "reduction": "Sum",
        "nested": [{**HARMONICS, "n_dims_to_encode": 3, "dims_to_encode_begin": 0}] * 2,
    },
]
FORMULAS = [
    "select(x > 0.5, sqrt(x - 0.5) * log(x - 0.4), pow(x, 3) / (x + 1))",
    "[norm(x), dot(x, x), max_abs(x - 0.5), sum(floor(4 * x) * x), -x[1:3]]",
    "clamp(sin(9 * x), -0.5, cos(x)) + tanh(stop_gradient(x)) * sigmoid(x) * (x <= x[0]) + abs(x - 0.5) * (x != 2)",
]
ACTIVATIONS = json.loads((ROOT / "docs/config.schema.json").read_text())["definitions"]["network"]["properties"][
    "activation"
]["anyOf"][0]["enum"]


def rows_for(module, count=40):
    """An index that names nothing would give NaN."""
    x = torch.rand(count, module.n_input_dims)
    if {"camera", "instance"} & set(module.config.inputs):
        x[:, -1] = torch.arange(count) % 3
    return x


def check_against_kiln(module, **options):
    twin, x = tcnn.to_module(module), rows_for(module).requires_grad_()
    got, want = twin(x, **options), module(x, **options)
    assert error(got, want) < 1e-4
    dy = torch.randn_like(want)
    dx, dparams = torch.autograd.grad(want, (x, module.params), dy)
    got.backward(dy)
    assert error(x.grad, dx) < 1e-3 if dx.any() else not x.grad.any()
    trained = [torch.zeros_like(block) if block.grad is None else block.grad for block in twin.blocks.values()]
    module.params.data = dparams
    for block, wanted in zip(trained, module.blocks(padded=True).values(), strict=True):
        assert error(block, wanted) < 1e-3 if wanted.any() else not block.any()


@pytest.mark.parametrize("file", MODELS, ids=lambda file: file.stem)
def test_the_example_models(file):
    smaller = {"k_planes": {"nodes.0.base_resolution": 4}, "nerfacto": {"nodes.features.log2_hashmap_size": 10}}
    module = tcnn.Module(kiln.Config(file, overrides={"precision": "fp32", **smaller.get(file.stem, {})}), device="cpu")
    with torch.no_grad():
        for name, block in module.blocks().items():
            if "level" in name or "entries" in name:
                block.uniform_(-1, 1)
    check_against_kiln(module)


@pytest.mark.parametrize("encoding", ENCODINGS, ids=lambda keys: " ".join(map(str, keys.values()))[:60])
def test_encodings(encoding):
    network = {**MLP, "skip_connections": [2], "bias": True}
    config = {"encoding": encoding, "network": network, "precision": "fp32"}
    if "fixed_point_pos" not in encoding:
        config["input_range"] = [[-1, 2], [0, 1], [0.25, 0.75]]
    check_against_kiln(plain.randomized(tcnn.Module(kiln.Config(config, 3, 2), device="cpu")))


@pytest.mark.parametrize("formula", FORMULAS)
def test_formulas(formula):
    nodes = [{"name": "y", "otype": "Formula", "formula": formula}]
    graph = {"inputs": [{"name": "x", "n_dims": 3}], "nodes": nodes, "outputs": "y", "precision": "fp32"}
    check_against_kiln(tcnn.Module(graph, device="cpu"))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations(activation):
    network = {"n_hidden_layers": 0, "output_activation": activation}
    module = plain.randomized(tcnn.Network(3, 4, network, dtype=torch.float32, device="cpu"))
    module.params.data *= 16 if activation == "TruncExp" else 1  # Past its clamp.
    check_against_kiln(module)


def test_levels():
    check_against_kiln(plain.model("cpu"), max_level=0.5, level_weights=torch.tensor([2, 0.5, 3]))


def test_the_plain_module_has_a_third_derivative_and_needs_no_kiln():
    module, x = plain.model("cpu"), plain.points("cpu", 2)
    twin = tcnn.to_module(module)

    def third(f):
        return torch.func.jacrev(torch.func.hessian(lambda x: f(x).sum()))(x)

    assert error(third(twin), third(plain.twin(module))) < 1e-3
    assert "kiln." not in torch.export.export(twin, (x,)).graph_module.code


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "edits"),
    [
        *((name, {}) for name in ("nerfacto", "k_planes", "radiance_cache", "materials", "wire")),
        ("nerfacto", {"nodes.features.hash": "Rng", "nodes.features.n_levels": 2}),
    ],
)
def test_onnx_export(name, edits, tmp_path):
    if not os.environ.get("KILN_TEST_FULL"):
        pytest.skip("needs --full")
    import onnxruntime

    module = tcnn.Module(
        kiln.Config(ROOT / f"examples/models/{name}.json", overrides={"precision": "fp32", **edits}), device="cpu"
    )
    module.params.data[module.params.abs() <= 1e-4] *= 5e3
    rows = {0: torch.export.Dim("rows")}
    torch.onnx.export(tcnn.to_module(module).eval(), (rows_for(module),), tmp_path / "m.onnx", dynamic_shapes=[rows])
    x = rows_for(module, 7)
    (y,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": x.numpy()})
    assert error(y, module(x)) < 1e-3


def test_a_plain_module_checks_its_keywords():
    twin, x = tcnn.to_module(plain.model("cpu")), plain.points("cpu", 2)
    with pytest.raises(ValueError, match="3 levels"):
        twin(x, level_weights=torch.ones(9))
    with pytest.raises(ValueError, match="max_level is NaN"):
        twin(x, max_level=torch.nan)


def test_shared_layers_are_not_untied():
    layer = nn.Linear(4, 4)
    with pytest.raises(ValueError, match="shares parameters"):
        tcnn.from_module(nn.Sequential(layer, nn.Tanh(), layer))


CHAINS = {
    "a clamp on one side": lambda: [nn.Linear(5, 3), nn.Hardtanh(0, torch.inf)],
    "one MLP": lambda: [
        nn.Linear(5, 20),
        nn.ReLU(),
        nn.Linear(20, 7, bias=False),
        nn.ReLU(),
        nn.Linear(7, 3),
        nn.Sigmoid(),
    ],
    "one layer": lambda: [nn.Linear(5, 3, bias=False)],
    "mixed": lambda: [
        nn.Sequential(nn.Linear(5, 9), nn.Softplus(3), nn.Identity()),
        *(layer for kind in (nn.Softplus(), nn.GELU("tanh"), nn.ELU(0.3)) for layer in (nn.Linear(9, 9), kind)),
        nn.Linear(9, 3),
    ],
    "others": lambda: [
        layer
        for kind in (nn.LeakyReLU(0.2), nn.Mish(), nn.Hardtanh(-0.1, 0.3), nn.GELU(), nn.LeakyReLU(2), nn.Tanh())
        for layer in (nn.Linear(5, 5), kind)
    ],
}


@pytest.mark.parametrize("chain", CHAINS)
def test_from_module(device, chain):
    source, x = nn.Sequential(*CHAINS[chain]()).to(device), torch.randn(50, 5, device=device, requires_grad=True)
    fused = tcnn.from_module(source)
    assert error(fused(x), source(x)) < 1e-5
    assert error(*(torch.autograd.grad(f(x).square().sum(), x)[0] for f in (fused, source))) < 1e-4
    assert error(tcnn.to_module(fused)(x), source(x)) < 1e-5
    assert error(tcnn.from_module(source, precision="fp16")(x), source(x)) < 1e-2


def test_a_fused_module_trains_as_its_source_does(device):
    layers = nn.Linear(3, 9), nn.Tanh(), nn.Linear(9, 16, bias=False), nn.Tanh(), nn.Linear(16, 2).requires_grad_(False)
    source, x = nn.Sequential(*layers).to(device), torch.randn(50, 3, device=device)
    fused = tcnn.from_module(source)
    for model in source, fused:
        model(x).square().mean().backward()
        torch.optim.SGD(model.parameters(), lr=1).step()
    assert error(fused(x), source(x)) < 1e-5
    assert error(fused.blocks()["network0.bias0"], source[0].bias) < 1e-5


def test_a_plain_module_in_16_bits_keeps_its_indices():
    module = tcnn.Encoding(1, {"otype": "Embedding", "n_entries": 400, "n_output_dims": 4}, device="cpu")
    index = torch.tensor([[301.0]])
    assert error(tcnn.to_module(plain.randomized(module)).bfloat16()(index), module(index)) < 1e-2


def test_what_cannot_be_fused_is_named():
    with pytest.raises(ValueError, match=r"module\[1\]\[0\], LayerNorm"):
        tcnn.from_module(nn.Sequential(nn.Linear(3, 3), nn.Sequential(nn.LayerNorm(3))))
    with pytest.raises(ValueError, match="must follow a Linear"):
        tcnn.from_module(nn.Sequential(nn.ReLU(), nn.Linear(3, 3)))
    with pytest.raises(ValueError, match="hook"):
        tcnn.from_module(nn.Sequential(nn.utils.spectral_norm(nn.Linear(3, 3))))
