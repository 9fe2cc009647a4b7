"""Two published networks, as their papers' `Linear` layers and as kiln's flat vector."""

import pytest
import torch
import torch.nn.functional as F
from torch.func import functional_call

import kiln.torch as tcnn
from support import error

OUTPUTS, ROWS = 4, 64


def layers(sizes, bound):
    """With weights that fp16 holds exactly, so that both precisions run the same network."""
    made = torch.nn.ModuleList(torch.nn.Linear(inputs, outputs) for inputs, outputs in sizes)
    for index, layer in enumerate(made):
        torch.nn.init.uniform_(layer.weight, -bound(index, layer.in_features), bound(index, layer.in_features))
    return made.half().double()


def flat(weights, biases):
    """Matrices, then biases, with the last layer's rows padded to 16."""
    weights[-1], biases[-1] = F.pad(weights[-1], (0, 0, 0, 16 - OUTPUTS)), F.pad(biases[-1], (0, 16 - OUTPUTS))
    return torch.cat([weight.flatten() for weight in weights] + biases)


class Nerf:
    def __init__(self):
        self.encoding = {"otype": "Frequency", "n_frequencies": 10, "include_input": True}
        self.network = {"n_neurons": 256, "n_hidden_layers": 8, "bias": True, "skip_connections": [5]}
        sizes = [(63, 256), *[(256, 256)] * 4, (63 + 256, 256), *[(256, 256)] * 2, (256, OUTPUTS)]
        self.layers = layers(sizes, lambda _, inputs: (6 / inputs) ** 0.5)

    def sums(self, x):
        waves = [wave(2**octave * torch.pi * x) for octave in range(10) for wave in (torch.sin, torch.cos)]
        values = encoded = torch.cat([x, *waves], 1)
        for index, layer in enumerate(self.layers):
            z = layer(torch.cat([encoded, values], 1) if index == 5 else values)
            yield z
            values = z.relu()

    def __call__(self, x):
        return list(self.sums(x))[-1]

    @torch.no_grad()
    def points(self):
        """Those furthest from every ReLU's kink, where rounding would change the gradient by a whole term."""
        x = torch.rand(100 * ROWS, 3).double()
        margins = torch.stack([z.abs().amin(1) / z.std() for z in self.sums(x)]).amin(0)
        return x[margins.topk(ROWS).indices]

    def flat(self):
        # The paper orders its waves by octave, and kiln by input.
        order = [0, 1, 2] + [3 + 3 * wave + axis for axis in range(3) for wave in range(20)]
        weights = [layer.weight for layer in self.layers]
        for index in 0, 5:
            weights[index] = torch.cat([F.pad(weights[index][:, order], (0, 1)), weights[index][:, 63:]], 1)
        return flat(weights, [layer.bias for layer in self.layers])


class Siren:
    def __init__(self):
        self.encoding = {"otype": "Identity"}
        self.network = {"n_neurons": 256, "n_hidden_layers": 3, "activation": "Sine", "frequency": 30, "bias": True}
        sizes = [(3, 256), (256, 256), (256, 256), (256, OUTPUTS)]
        self.layers = layers(sizes, lambda index, inputs: (6 / inputs) ** 0.5 / 30 if index else 1 / inputs)

    def __call__(self, x):
        for layer in self.layers[:-1]:
            x = torch.sin(30 * layer(x))
        return self.layers[-1](x)

    def points(self):
        return (2 * torch.rand(ROWS, 3) - 1).half().double()

    def flat(self):
        first, *others = (layer.weight for layer in self.layers)
        return flat([F.pad(first, (0, 13)), *others], [layer.bias for layer in self.layers])


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 3e-4), (torch.float16, 2e-2)], ids=["fp32", "fp16"])
@pytest.mark.parametrize("kind", [Nerf, Siren])
def test_outputs_and_gradients(device, kind, dtype, tolerance):
    published = kind()
    module = tcnn.NetworkWithInputEncoding(3, OUTPUTS, published.encoding, published.network, dtype=dtype)
    x, dy = published.points().requires_grad_(), torch.randn(ROWS, OUTPUTS).half().double()

    def results(y):
        return y, *torch.autograd.grad(y, (x, *published.layers.parameters()), dy)

    got = results(functional_call(module, {"params": published.flat().to(device)}, x.to(device)).cpu().double())
    errors = list(map(error, got, results(published(x))))
    assert max(errors) < tolerance, errors
