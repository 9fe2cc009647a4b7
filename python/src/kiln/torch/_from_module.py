"""A fused module from a chain of PyTorch's layers."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from ._module import Module, precision_of

Activation = tuple[str | dict[str, str], dict[str, float]]
"""Its value in a config, and the key of its parameter."""

_ALIGNMENT = 16  # Of an MLP's input.
_LARGEST = 3.4e38  # A formula has no infinity.
_NONE: Activation = "None", {}
_NAMES = {nn.ReLU: "ReLU", nn.Sigmoid: "Sigmoid", nn.SiLU: "SiLU", nn.Tanh: "Tanh"}


def _formula(text: str) -> Activation:
    return {"formula": text}, {}


def _activation(layer: Any) -> Activation | None:
    """A subclass may compute anything, so only the classes themselves count."""
    kind = type(layer)
    if kind in _NAMES:
        return _NAMES[kind], {}
    if kind is nn.LeakyReLU:
        slope = float(layer.negative_slope)
        return ("LeakyReLU", {"slope": slope}) if 0 <= slope <= 1 else _formula(f"select(z > 0, z, {slope} * z)")
    if kind is nn.Softplus and layer.beta > 0 and layer.threshold >= 15:
        return "Softplus", {"sharpness": float(layer.beta)}
    if kind is nn.ELU:
        return ("ELU", {}) if layer.alpha == 1 else _formula(f"select(z > 0, z, {float(layer.alpha)} * (exp(z) - 1))")
    if kind is nn.GELU:
        by_tanh = _formula("z * sigmoid(1.5957691216 * (z + 0.044715 * z * z * z))")
        return by_tanh if layer.approximate == "tanh" else ("GELU", {})
    if kind in (nn.Hardtanh, nn.ReLU6):
        low, high = max(float(layer.min_val), -_LARGEST), min(float(layer.max_val), _LARGEST)
        return _formula(f"clamp(z, {low}, {high})")
    if kind is nn.Mish:
        return _formula("z * tanh(log(1 + exp(min(z, 20))))")
    return None


def _chain(module: nn.Module, path: str) -> Iterator[tuple[str, nn.Module]]:
    if module._forward_hooks or module._forward_pre_hooks:
        raise ValueError(f"kiln cannot fuse {path}, which has a hook that may change its result")
    if type(module) is nn.Sequential:
        for index, layer in enumerate(module):
            yield from _chain(layer, f"{path}[{index}]")
    elif type(module) is not nn.Identity:
        yield path, module


def _layers(module: nn.Module) -> list[tuple[nn.Linear, Activation]]:
    layers: list[tuple[nn.Linear, Activation]] = []
    for path, layer in _chain(module, "module"):
        if type(layer) is nn.Linear:
            if layers and layer.in_features != layers[-1][0].out_features:
                raise ValueError(f"{path} takes {layer.in_features} inputs, but gets {layers[-1][0].out_features}")
            if any(
                own is other for own in layer.parameters() for earlier, _ in layers for other in earlier.parameters()
            ):
                raise ValueError(f"kiln cannot fuse {path}, which shares parameters with an earlier layer")
            layers.append((layer, _NONE))
        elif (activation := _activation(layer)) is None:
            raise ValueError(f"kiln cannot fuse {path}, {layer}; it takes Linear layers and the usual activations")
        elif not layers or layers[-1][1] is not _NONE:
            raise ValueError(f"kiln cannot fuse {path}, {layer}; an activation must follow a Linear layer")
        else:
            layers[-1] = layers[-1][0], activation
    if not layers:
        raise ValueError("the module has no Linear layer")
    return layers


def _kind_of(linear: nn.Linear) -> tuple[bool, bool]:
    """Whether it has a bias, and whether it trains."""
    if len({param.requires_grad for param in linear.parameters()}) > 1:
        raise ValueError(f"kiln cannot fuse {linear}, of whose weight and bias only one is frozen")
    return linear.bias is not None, linear.weight.requires_grad


def _as_mlps(layers: list[tuple[nn.Linear, Activation]]) -> list[list[tuple[nn.Linear, Activation]]]:
    """An MLP's layers are of one kind. The hidden ones share an activation, and the last one shares their keys."""
    mlps = [[layers[0]]]
    for linear, (name, keys) in layers[1:]:
        first, hidden = mlps[-1][0]
        fits = mlps[-1][-1][1] == hidden and all(hidden[1].get(key, value) == value for key, value in keys.items())
        if not fits or _kind_of(linear) != _kind_of(first):
            mlps.append([])
        mlps[-1].append((linear, (name, keys)))
    return mlps


def _padded_with_zeros(width: int) -> dict[str, Any]:
    """The ones that an MLP pads with would train as further biases. This kind of `Empty` pads with zeros."""
    inputs = {"dims_to_encode_begin": 0, "n_dims_to_encode": width}
    return {
        "otype": "Composite",
        "nested": [{"otype": "Identity", **inputs}, {"otype": "Empty", "tcnn_kernels": "JIT", **inputs}],
    }


def _keys_of(mlp: list[tuple[nn.Linear, Activation]]) -> dict[str, Any]:
    (hidden, hidden_keys), (output, output_keys) = mlp[0][1] if len(mlp) > 1 else _NONE, mlp[-1][1]
    widths = [linear.out_features for linear, _ in mlp[:-1]]
    shape = {"n_neurons": widths} if widths else {"n_hidden_layers": 0}
    activations = {"activation": hidden, "output_activation": output, **hidden_keys, **output_keys}
    return {"otype": "MLP", **shape, "bias": mlp[0][0].bias is not None, **activations}


def from_module(module: nn.Module, *, precision: str | None = None) -> Module:
    """A fused module with the outputs of a chain of `Linear` layers and activations, and a copy of its weights.

    Args:
        module: An `nn.Sequential`, which may hold others.
        precision: Of the arithmetic: "fp16", "bf16" or "fp32". The default is that of the weights, which keeps the
            outputs as they are. "fp16" is several times quicker than "fp32".
    """
    layers = _layers(module)
    first, mlps = layers[0][0], _as_mlps(layers)
    dtype = torch.float32 if first.weight.dtype is torch.float64 else first.weight.dtype
    names = ["network"] if len(mlps) == 1 else [f"network{number}" for number in range(len(mlps))]
    trains = any(param.requires_grad for param in module.parameters())
    nodes = []
    for name, source, mlp in zip(names, ["input", *names], mlps, strict=False):
        width, is_frozen = mlp[0][0].in_features, trains and not _kind_of(mlp[0][0])[1]
        if width % _ALIGNMENT:
            nodes.append({"name": f"{name}_input", "input": source, **_padded_with_zeros(width)})
        own = {"name": name, "input": f"{name}_input" if width % _ALIGNMENT else source, "frozen": is_frozen}
        nodes.append({**own, "n_output_dims": mlp[-1][0].out_features, **_keys_of(mlp)})
    graph = {"inputs": [{"name": "input", "n_dims": first.in_features}], "nodes": nodes, "outputs": names[-1]}
    fused = Module(graph | {"precision": precision or precision_of(dtype)}, device=first.weight.device)
    fused.dtype = None if dtype is torch.float32 else dtype
    with torch.no_grad():
        fused.params.zero_()
        blocks = fused.blocks()
        for name, mlp in zip(names, mlps, strict=True):
            for depth, (linear, _) in enumerate(mlp):
                blocks[f"{name}.weights{depth}"].copy_(linear.weight)
                if linear.bias is not None:
                    blocks[f"{name}.bias{depth}"].copy_(linear.bias)
    return fused.requires_grad_(trains)
