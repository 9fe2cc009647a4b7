import json
import os

import numpy as np

import kiln
from support import ROOT, error, python

INFER = """
import sys, numpy, kiln
numpy.save("y.npy", kiln.Model.load("model.safetensors", device="cuda")(numpy.load("x.npy")))
assert "libnvrtc" not in open("/proc/self/maps").read()
"""


def test_a_graph_runs_from_a_bundle_of_ptx(gpu, tmp_path):
    config = ROOT / "examples" / "tutorial" / "poster.json"
    graph = json.loads(config.read_text()) | {"outputs": "tone"}
    graph["nodes"] = graph["nodes"][:2]  # The rounding after these would magnify a last bit.
    model = kiln.Model(graph, device="cpu")
    random = np.random.default_rng(0)
    model.set_params(random.uniform(-1, 1, len(model.params())).astype(np.float32))
    model.save(tmp_path / "model.safetensors")
    x = random.random((1000, 2), np.float32)
    np.save(tmp_path / "x.npy", x)
    python("-m", "kiln", "warm", "model.safetensors", "--arch=compute_80", "--bundle=app.kiln", cwd=tmp_path)

    shipped = {"KILN_BUNDLE": "app.kiln", "KILN_NVRTC": "absent", "KILN_CACHE_DIR": "cache"}
    python("-c", INFER, cwd=tmp_path, env=os.environ | shipped)
    assert error(np.load(tmp_path / "y.npy"), model(x)) < 5e-3
    assert not (tmp_path / "cache").exists()
