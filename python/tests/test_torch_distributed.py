"""examples/distributed.py under torchrun."""

import os

import kiln
from support import ROOT, error, python

# A rank on the CPU compiles nothing, so there it first warms the cache for a GPU, to race the other rank all the same.
RANK = """
import runpy, sys, kiln
example = runpy.run_path(sys.argv.pop(1))
if "cpu" in sys.argv:
    sections = {"encoding": example["ENCODING"], "network": example["NETWORK"], "precision": "fp32"}
    kiln.warm(kiln.Config(sections, 2, 1), arch="sm_80")
example["main"]()
"""


def test_two_ranks_match_one_on_the_joined_batch(device, tmp_path):
    cache = tmp_path / "cache"
    environment = {**os.environ, "KILN_CACHE_DIR": str(cache), "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    (tmp_path / "rank.py").write_text(RANK)
    for ranks in 2, 1:
        launcher = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"
        program = "rank.py", ROOT / "python/examples/distributed.py", f"{ranks}.safetensors"
        python(*launcher, *program, "--backend=gloo", "--device", device, "--steps=10", cwd=tmp_path, env=environment)
        # The second run must live on what the first one's ranks left.
        environment["KILN_CACHE_ONLY"] = "1"

    two, one = (kiln.Model.load(tmp_path / f"{ranks}.safetensors", device="cpu") for ranks in (2, 1))
    start = kiln.Model(one.config, device="cpu", seed=0).params()
    assert error(two.params() - start, one.params() - start) < 1e-3
