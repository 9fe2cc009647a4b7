"""What programs that were written for tinycudann expect beyond its three classes."""

import copy
import inspect
import os
import pickle
import re

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import kiln
import kiln.torch as tcnn
import plain
from support import GRID, MLP, error, python

WORKER = """
import multiprocessing, subprocess, sys

def work():
    from tinycudann.modules import Encoding
    assert Encoding(1, {"otype": "OneBlob"}, device="cpu").config.to_dict()["encoding"]["tcnn_kernels"] == "Precompiled"

if __name__ == "__main__":
    child = multiprocessing.get_context("spawn").Process(target=work)
    child.start()
    subprocess.run([sys.executable, "-c", "import tinycudann; tinycudann.Network"], check=True)
    child.join()
    sys.exit(child.exitcode)
"""


def test_the_alias_reaches_children(tmp_path):
    (tmp_path / "program.py").write_text(WORKER)
    assert python("-m", "kiln.torch", tmp_path / "program.py").stderr == ""


def test_the_rest_of_tinycudanns_modules(tmp_path, monkeypatch):
    modules = tcnn.modules
    assert modules.supports_jit_fusion()
    assert 90 in modules.ALL_COMPUTE_CAPABILITIES
    assert (modules.system_compute_capability > 0) == torch.cuda.is_available()
    assert modules.null_tensor_to_none(modules.null_tensor_like(torch.ones(3))) is None
    precision = tcnn.Encoding(3, GRID).native_tcnn_module.param_precision()
    assert (modules._torch_precision(precision), modules._C.default_loss_scale(precision)) == (torch.half, 128)
    monkeypatch.setenv("KILN_CACHE_DIR", "")
    modules.rtc_set_cache_dir(tmp_path)
    assert os.environ["KILN_CACHE_DIR"] == str(tmp_path)
    with pytest.raises(OSError, match="does not exist"):
        modules.rtc_set_cache_dir(tmp_path / "none")


@pytest.mark.parametrize("name", ["config", "precision", "blocks"])
@pytest.mark.parametrize("value", [{"own": 1}, nn.ReLU(), nn.Parameter(torch.ones(1)), torch.ones(1)], ids=type)
def test_a_subclass_may_take_kilns_names(name, value, tmp_path):
    class Own(tcnn.Network):
        def __init__(self):
            super().__init__(3, 2, MLP, device="cpu")
            (self.register_buffer if type(value) is torch.Tensor else self.__setattr__)(name, value)

    module = Own()
    module(torch.rand(4, 3)).sum().backward()
    tcnn.optim.Adam(module.parameters()).step()
    module.load_state_dict(module.state_dict())
    tcnn.save(module, tmp_path / "own.safetensors")
    assert getattr(module, name) is value


def test_a_state_dict_that_was_padded_to_8():
    first, last = torch.randn(16, 8), torch.randn(8, 16)
    network, x = {"otype": "CutlassMLP", "n_neurons": 16, "n_hidden_layers": 1}, torch.rand(9, 3)
    harmonics = {"otype": "SphericalHarmonics", "degree": 2, "tcnn_kernels": "None"}
    tables = torch.randn(3200)
    for encoding, features, rest in [
        ({"otype": "Identity"}, F.pad(x, (0, 5), value=1), tables[:0]),
        (harmonics, F.pad(tcnn.Encoding(3, harmonics, device="cpu")(x), (4, 0), value=1), tables[:0]),
        (GRID, F.pad(plain.grid(x, tables), (0, 2)), tables),
    ]:
        module = tcnn.NetworkWithInputEncoding(3, 4, encoding, network, dtype=torch.float32, device="cpu")
        state = {"params": torch.cat([first.flatten(), last.flatten(), rest])}
        module.load_state_dict(state)
        assert error(module(x), (features @ first.T).relu() @ last[:4].T) < 1e-5
        assert len(state["params"]) == 256 + len(rest)


def test_a_level_that_was_rounded_the_other_way_names_its_cure():
    def make(scale):
        return tcnn.Encoding(3, {"otype": "HashGrid", "n_levels": 7, "per_level_scale": scale}, device="cpu")

    module = make(2 ** (1 / 3))
    other = next(one for one in map(make, (1.259921, 1.2599212)) if one.params.shape != module.params.shape)
    with pytest.raises(RuntimeError, match="rounded the other way") as caught:
        module.load_state_dict(other.state_dict())
    make(float(re.search(r'"per_level_scale": ([\d.]+)', str(caught.value))[1])).load_state_dict(other.state_dict())
    with pytest.raises(RuntimeError, match="another config"):
        module.load_state_dict({"params": torch.zeros(5)})


def as_tinycudann_pickles(kind, params, **attributes):
    state = vars(nn.Module()) | {"seed": 1337, "dtype": torch.half, "loss_scale": 128.0, **attributes}
    state["_parameters"]["params"] = nn.Parameter(params.detach().clone())
    module = kind.__new__(kind)
    module.__setstate__(state)
    return module


def test_a_module_that_tinycudann_pickled():
    module, x = plain.model("cpu"), plain.points("cpu")
    sizes = {"n_input_dims": 3, "n_output_dims": 2, "encoding_config": GRID, "network_config": MLP}
    loaded = as_tinycudann_pickles(tcnn.NetworkWithInputEncoding, module.params, **sizes)
    assert error(pickle.loads(pickle.dumps(loaded))(x), plain.twin(module)(x)) < 1e-2
    with pytest.raises(pickle.UnpicklingError, match="has 3967 parameters"):
        as_tinycudann_pickles(tcnn.NetworkWithInputEncoding, module.params[1:], **sizes)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))])
def test_the_classes_without_pytorch_can_be_copied(device, duplicate):
    sections, x = {"encoding": GRID, "network": MLP, "precision": "fp32"}, plain.points("cpu").numpy()
    for config in [kiln.Config(sections, 3, 2, only=only) for only in ("network", None)]:
        assert (duplicate(config).to_dict(), duplicate(config).blocks) == (config.to_dict(), config.blocks)
    trainer = kiln.Trainer(kiln.Model(config, device=device))
    trainer.step(x, x[:, :2])
    before, other = duplicate(trainer.model), duplicate(trainer)
    assert (before(x) == trainer.model(x)).all()
    for each in trainer, other:
        each.step(x, x[:, 1:])
    assert other.status().steps == 2
    assert error(other.model.params() - before.params(), trainer.model.params() - before.params()) < 1e-2


def public_callables():
    for package in kiln, tcnn, tcnn.modules, tcnn.optim:
        for thing in (getattr(package, name) for name in package.__all__):
            if inspect.isfunction(thing):
                yield thing, thing.__doc__
            elif inspect.isclass(thing) and not issubclass(thing, tuple | Warning):
                yield thing.__init__, thing.__doc__
                for name, method in inspect.getmembers(thing, inspect.isroutine):
                    is_own = (getattr(method, "__module__", None) or "").startswith("kiln")
                    if is_own and name[0] != "_" and (name == "forward" or not hasattr(nn.Module, name)):
                        yield method, inspect.getdoc(method)


def test_help_describes_every_argument():
    missing = [
        f"{function.__qualname__}({name})"
        for function, text in public_callables()
        if callable(function)
        for name in inspect.signature(function).parameters
        if name != "self" and not re.search(rf"`{name}`|^ *{name}:", text or "", re.MULTILINE)
    ]
    assert missing == []
