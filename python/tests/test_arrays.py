"""Model and Trainer, on each library's arrays."""

import json
import pickle

import numpy as np
import pytest

import kiln
from support import GRID, MLP, ROOT, error, python

CONFIG = {
    "n_input_dims": 3,
    "n_output_dims": 2,
    "precision": "fp32",
    "encoding": GRID,
    "network": MLP,
    "loss": {"otype": "L2"},
    "optimizer": {"otype": "Adam", "learning_rate": 0.02},
}
X = np.random.default_rng(0).random((200, 3), np.float32)
TARGET = np.sin(3 * X[:, :2])


def randomized(device):
    model = kiln.Model(CONFIG, device=device)
    model.set_params(np.random.default_rng(1).uniform(-0.5, 0.5, model.config.n_params))
    return model


def test_a_network_matches_numpy(device):
    model = kiln.Model(kiln.Config(CONFIG, only="network", overrides={"network.n_hidden_layers": 0}), device=device)
    weights, padded = model.params().reshape(16, 16)[:2], np.pad(X, ((0, 0), (0, 13)), constant_values=1)
    assert error(model(X), padded @ weights.T) < 1e-5
    assert error(model.backward(X, TARGET), TARGET @ weights[:, :3]) < 1e-5
    assert error(model.gradients()[:32], (TARGET.T @ padded).ravel()) < 1e-5
    y, normals = model.infer_with_gradient(X, output_column=1)
    assert error(y, padded @ weights.T) < 1e-5
    assert error(normals, np.tile(weights[1, :3], (200, 1))) < 1e-5


def test_numpy_layouts(device):
    model = randomized(device)
    want = model(X)
    frozen = np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    for same in X.astype(float), X.astype(">f4"), np.asfortranarray(X), X[::-1].copy()[::-1], X.tolist(), frozen:
        assert np.array_equal(model(same), want)
    assert np.array_equal(model(np.broadcast_to(X[0], (5, 3))), want[[0] * 5])
    assert np.array_equal(model(X.astype(np.half)), model(X.astype(np.half).astype(np.single)))
    assert model(X[:0]).shape == (0, 2)

    wide = np.full((200, 5), 7, np.half)
    out = wide[:, 1:4:2]
    assert model(X, out=out) is out
    assert error(out, want) < 1e-3
    assert (wide[:, ::2] == 7).all()


def test_max_level(device):
    model = randomized(device)
    coarse = model(X, max_level=0.5)
    params = model.params()
    params[-2048:] = 0
    model.set_params(params)
    assert error(coarse, model(X)) < 1e-6


@pytest.mark.parametrize("library", ["torch", "cupy", "jax.numpy"])
def test_other_libraries_get_their_own_arrays_back(device, library, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if library != "torch" and device == "cpu":
        pytest.skip("its arrays are on the GPU")
    arrays = pytest.importorskip(library)
    place = {"device": device} if library == "torch" else {}
    x, target = arrays.asarray(X, **place), arrays.asarray(TARGET, **place)
    model, on_cpu = randomized(device), randomized("cpu")
    y = model(x[::2])
    assert (type(y), y.device) == (type(x), x.device)
    assert error(y.tolist(), on_cpu(X[::2])) < 1e-4
    if library != "jax.numpy":  # Whose arrays cannot be written.
        assert error(model(x, out=arrays.empty_like(target)).tolist(), on_cpu(X)) < 1e-4
    trainer = kiln.Trainer(model)
    trainer.step(x, target)
    assert trainer.loss() == pytest.approx(np.mean((on_cpu(X) - TARGET) ** 2), 1e-4)
    if device == "cuda":
        with pytest.raises(ValueError, match="on cuda:0, but the model is on cpu"):
            on_cpu(x)


def test_a_stream_waits_for_the_arrays_library(gpu):
    torch = pytest.importorskip("torch")
    model, stream = randomized(gpu), torch.cuda.Stream()
    want, source = model(X), torch.tensor(X, device=gpu)
    x, out = torch.zeros_like(source), torch.zeros(200, 2, device=gpu)
    torch.cuda._sleep(50_000_000)
    x.copy_(source)
    model(x, out=out, stream=stream.cuda_stream)
    model.synchronize(stream=stream.cuda_stream)
    assert error(out, want) < 1e-6


def test_training_and_resuming(device, tmp_path):
    trainer = kiln.Trainer(kiln.Model(CONFIG, device=device))
    for _ in range(100):
        trainer.step(X, TARGET)
    trainer.step(X, TARGET * np.nan)
    assert trainer.status()[1:] == (100, 1)
    assert error(trainer.model(X), TARGET) < 0.05

    trainer.save(tmp_path / "a.safetensors")
    resumed = kiln.Trainer.load(tmp_path / "a.safetensors", device=device)
    before, loss = trainer.model.params(), np.mean((trainer.model(X) - TARGET) ** 2)
    for each in trainer, resumed:
        each.step(X, TARGET, pdf=np.full_like(TARGET, 2))
        assert each.status() == (pytest.approx(loss / 2, 1e-2), 101, 1)
    assert error(resumed.model.params() - before, trainer.model.params() - before) < 1e-2

    before = trainer.model.params()
    trainer.set_hyperparameters({"optimizer.learning_rate": np.float32(0)})
    trainer.step(X, TARGET)
    assert np.array_equal(trainer.model.params(), before)


def test_checkpoints_go_to_the_command_and_back(device, tmp_path):
    randomized(device).save(tmp_path / "a.safetensors")
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "target.npy", TARGET)
    files = "--input=x.npy", "--target=target.npy", "--save=b.safetensors"
    fit = "fit", "a.safetensors", *files, "--steps=100", "--batch=200", "--device", device, "--json"
    reported = json.loads(python("-m", "kiln", *fit, cwd=tmp_path).stdout)
    y = kiln.Model.load(tmp_path / "b.safetensors", device=device)(X)
    assert np.mean((y - TARGET) ** 2) == pytest.approx(reported["mse"], 1e-3)
    assert reported["mse"] < 0.01


def test_a_config_file():
    config = kiln.Config(ROOT / "examples/hash_grid.json", 3, 5, overrides={"network.activation": "Tanh"})
    assert (config.n_input_dims, config.n_output_dims, config.to_dict()["network"]["activation"]) == (3, 5, "Tanh")


@pytest.mark.parametrize("in_file", [False, True])
def test_sections_by_name_and_strict_reading(in_file, tmp_path):
    source = {"encoding": GRID, "network": MLP, "dir_encoding": {"otype": "SphericalHarmonics"}}
    source["rgb_network"] = {"n_neurons": 32}
    if in_file:
        (tmp_path / "nerf.json").write_text(json.dumps(source))
        source = tmp_path / "nerf.json"
    sections = {"encoding_section": "dir_encoding", "network_section": "rgb_network"}
    picked = kiln.Config(source, 3, 3, **sections, strict=True).to_dict()
    assert (picked["encoding"]["otype"], picked["network"]["n_neurons"]) == ("SphericalHarmonics", 32)
    with pytest.raises(kiln.Error, match="density_network"):
        kiln.Config(source, 3, 3, network_section="density_network")
    with pytest.raises(kiln.Error, match=r"did you mean rgb_network\.n_neurons"):
        kiln.Config(source, 3, 3, **sections, overrides={"network.n_nuerons": 8})
    with pytest.warns(kiln.KilnWarning, match="Cubic"):
        kiln.Config(source, 3, 3, **sections, overrides={"loss.otype": "Cubic"})
    with pytest.raises(kiln.Error, match="Cubic"):
        kiln.Config(source, 3, 3, **sections, overrides={"loss.otype": "Cubic"}, strict=True)


def test_errors(device, tmp_path):
    model = randomized(device)
    for call, kind, message in [
        (lambda: model(X[:, :2]), kiln.Error, "3 columns"),
        (lambda: model(X[0]), ValueError, "got a 1-D one"),
        (lambda: model(X.astype(int)), TypeError, "got int64"),
        (lambda: model(X, out=np.empty((200, 2))), TypeError, "float32, float16"),
        (lambda: model(X, out=np.empty((9, 2), np.single)), kiln.Error, "has 9"),
        (lambda: model(X, out=np.broadcast_to(X[0, :2], (200, 2))), TypeError, "writable"),
        (lambda: model.set_params(X), ValueError, "flat vector"),
        (lambda: model.set_params(X[0]), kiln.Error, "was given 3"),
        (lambda: kiln.Model(CONFIG, device="gpu"), kiln.Error, "unknown device"),
        (lambda: kiln.warm(CONFIG, passes=["forward"]), ValueError, "forward"),
        (lambda: kiln.tune(CONFIG, device="cpu", rows=64), kiln.Error, "tuning needs a GPU"),
        (lambda: kiln.tune(CONFIG, device="cpu", sample=np.zeros((4, 99))), ValueError, r"shape \(4, 99\)"),
    ]:
        with pytest.raises(kind, match=message):
            call()
    with pytest.raises(kiln.Error, match="missing") as caught:
        kiln.Model.load(tmp_path / "missing\udcff", device=device)
    assert pickle.loads(pickle.dumps(caught.value)).kind == "io"
