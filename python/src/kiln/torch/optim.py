"""An optimizer that takes a fused, sparse step for kiln's modules, and PyTorch's own for everything else."""

import copy
import fnmatch
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._compile import _disable_dynamo
from torch.optim import optimizer as base
from torch.optim.adam import adam as dense_adam
from torch.optim.adamw import adamw as dense_adamw

from .. import _core
from ._description import describe
from ._module import Module, owner_of
from ._runner import dense_floats, stored

__all__ = ["Adam"]

_BLOCK_KEYS = {"lr", "weight_decay"}
_MOMENTS = "exp_avg", "exp_avg_sq", "max_exp_avg_sq"


class _Fused(NamedTuple):
    """The step for one parameter, and what it was made for. It has none unless a module of kiln's owns it."""

    adam: _core.Adam | None
    n_params: int
    gpu: int  # -1 for the CPU.
    blocks: object


def _matches(block: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(block, pattern) or block.partition(".")[0] == pattern


def _block_settings(module: Module, group: Mapping[str, Any]) -> list[tuple[float, float | None]]:
    settings = []
    for name in module.native_tcnn_module.config.blocks:
        own: dict[str, float] = {}
        for pattern, keys in (group["blocks"] or {}).items():
            own |= keys if _matches(name, pattern) else {}
        if own and group["amsgrad"]:
            raise ValueError("blocks cannot be combined with amsgrad, which takes PyTorch's own step")
        if "lr" in own and not group["blocks_base_lr"] > 0:
            raise ValueError("blocks: a block's lr keeps its ratio to the group's, so that must be above 0")
        settings.append((own["lr"] / group["blocks_base_lr"] if "lr" in own else 1.0, own.get("weight_decay")))
    return settings


def _check_blocks(blocks: Mapping[str, Mapping[str, float]], params: Iterable[Tensor]) -> None:
    names = [name for module in filter(None, map(owner_of, params)) for name in module.native_tcnn_module.config.blocks]
    for pattern, keys in blocks.items():
        if not any(_matches(name, pattern) for name in names):
            raise ValueError(f"blocks: {pattern!r} matches none of these parameters' blocks: {', '.join(names)}")
        if not set(keys) <= _BLOCK_KEYS or not all(value >= 0 for value in keys.values()):
            raise ValueError(f"blocks: {pattern!r} takes an lr and a weight_decay of 0 or more, got {dict(keys)}")


def _merged(own: dict[str, Any], saved: dict[str, Any]) -> dict[str, Any]:
    """Under a saved rate from PyTorch's Adam, blocks keep their own, scaled as far as its schedule has come."""
    base_lr = float(saved.get("initial_lr", saved["lr"])) or own["blocks_base_lr"]
    return own | {"blocks_base_lr": base_lr} | saved | {"fused": True}


def _has_fixed_blocks(module: Module) -> bool:
    config = module.native_tcnn_module.config
    is_frozen = any(node.get("is_frozen") for node in describe(config)["nodes"])
    return is_frozen or any(".projection" in name for name in config.blocks)


def _alike(tensors: list[Tensor]) -> list[Tensor]:
    """A parameter, its gradient and its moments, or copies: PyTorch's fused step walks their memory in step."""
    param = tensors[0]
    if any(tensor.shape != param.shape for tensor in tensors):
        raise RuntimeError(f"a parameter, its gradient and its moments have shapes {[[*t.shape] for t in tensors]}")
    is_dense = param.is_contiguous() or param.stride() == torch.empty_like(param, device="meta").stride()
    if is_dense and all(tensor.stride() == param.stride() for tensor in tensors):
        return tensors
    return [tensor.contiguous() for tensor in tensors]


class Adam(torch.optim.Optimizer):
    """`torch.optim.Adam`, except that a table entry of a kiln module rests, with its moments, while its gradient is 0.

    Args:
        params: Parameters of any modules, or groups of them with settings of their own.
        lr: The learning rate. A tensor on the GPU lets a captured CUDA graph follow a schedule.
        betas: The rates at which the two moments forget.
        eps: Joins the root of the second moment, after its bias is corrected.
        weight_decay: Adds this times each parameter to its gradient.
        amsgrad: Takes PyTorch's dense step of that name, for every parameter.
        maximize: Climbs the gradients.
        decoupled_weight_decay: Decays the parameters apart from their gradients, as AdamW does.
        blocks: An "lr" or a "weight_decay" for some blocks of kiln's modules, by a node's name or by a pattern such as
            "*.bias*". Later entries win. Under a scheduler, such a rate keeps its ratio to the group's.
        foreach: Accepted, and without effect.
        capturable: Accepted, and without effect: a step can always be captured.
        differentiable: Must be false.
        fused: Accepted, and without effect.
    """

    _step_supports_amp_scaling = True  # GradScaler then hands over its scale, and need not wait for the GPU.

    def __init__(
        self,
        params: Iterable[Tensor] | Iterable[dict[str, Any]],
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        blocks: Mapping[str, Mapping[str, float]] | None = None,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if differentiable:
            raise ValueError("kiln's Adam is not differentiable; use torch.optim.Adam for that")
        if not (lr >= 0 and eps >= 0 and weight_decay >= 0):
            raise ValueError(f"lr, eps and weight_decay must be 0 or more, got {lr}, {eps} and {weight_decay}")
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers of 0 or more, and below 1, got {betas}")
        rates = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "blocks": blocks}
        kind = {"amsgrad": amsgrad, "maximize": maximize, "decoupled_weight_decay": decoupled_weight_decay}
        self._fused: dict[Tensor, _Fused] = {}
        # With "fused", PyTorch loads each count of steps onto its parameter's device.
        super().__init__(params, rates | kind | {"fused": True, "blocks_base_lr": None})
        _check_blocks(blocks or {}, self._every_param())

    def _every_param(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds `param_group`, a dict with "params" and any settings. Its "blocks" follow those of the constructor."""
        own = param_group.get("blocks") or {}
        super().add_param_group(param_group)
        group = self.param_groups[-1]
        shared = [item for item in (self.defaults["blocks"] or {}).items() if item[0] not in own]
        group["blocks"] = {pattern: dict(keys) for pattern, keys in [*shared, *own.items()]} or None
        group["blocks_base_lr"] = float(group["lr"])
        try:
            _check_blocks(own, group["params"])
            for module in filter(None, map(owner_of, group["params"])):
                _block_settings(module, group)  # It refuses what cannot be done.
        except Exception:
            self.param_groups.pop()
            raise

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes the `state_dict` of this class or of `torch.optim.Adam`. What that lacks stays as it is."""
        groups = state_dict["param_groups"]
        if len(groups) == len(self.param_groups):
            groups = [_merged(own, saved) for own, saved in zip(self.param_groups, groups, strict=True)]
        super().load_state_dict(state_dict | {"param_groups": groups})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._fused = {}
        for param, own in self.state.items():
            if "step" in own:  # Older releases of PyTorch stored a number.
                own["step"] = torch.as_tensor(own["step"], dtype=torch.float32, device=param.device)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients, or without `set_to_none` fills them with zeros."""
        if not set_to_none:
            return super().zero_grad(False)
        for group in self.param_groups:
            for param in group["params"]:
                param.grad = None

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Takes a step. It first calls `closure`, if there is one, and returns its result."""
        # PyTorch's wrapper for hooks and profiles takes the host longer than the step does.
        hooks = self._optimizer_step_pre_hooks, self._optimizer_step_post_hooks
        if any(hooks) or base._global_optimizer_pre_hooks or base._global_optimizer_post_hooks:
            return self.profile_hook_step(Adam._step)(self, closure)
        return self._step(closure)

    step.hooked = True  # type: ignore[attr-defined]

    def _step(self, closure: Callable[[], Any] | None) -> Any:
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        for group in self.param_groups:
            others = []
            for param in group["params"]:
                if (gradient := param.grad) is not None and not self._step_sparsely(param, gradient, group):
                    others.append(param)
            if others:
                self._step_densely(others, group)
        return loss

    def _state_of(self, param: Tensor, group: Mapping[str, Any]) -> dict[str, Tensor]:
        state: dict[str, Tensor] = self.state[param]
        if not state:
            state["step"] = torch.zeros((), dtype=torch.float32, device=param.device)
            for name in _MOMENTS[: 3 if group["amsgrad"] else 2]:
                state[name] = torch.zeros_like(param)
        return state

    def _fused_for(self, param: Tensor, group: Mapping[str, Any]) -> _Fused:
        fused = self._fused.get(param)
        if fused is None or fused.blocks != group["blocks"] or fused.gpu != param.get_device():
            module, adam = owner_of(param), None
            if module is not None and group["amsgrad"] and group["weight_decay"] and _has_fixed_blocks(module):
                raise ValueError("amsgrad takes PyTorch's own step, whose weight_decay would move a frozen node")
            if len(self._fused) > sum(len(each["params"]) for each in self.param_groups):  # Some were replaced.
                self._fused = {kept: self._fused[kept] for kept in self._every_param() if kept in self._fused}
            if module is not None:
                _check_blocks(group["blocks"] or {}, self._every_param())  # A program may have edited them.
                model = module.native_tcnn_module.runner(dense_floats(param)).model
                adam = _core.Adam(model, _block_settings(module, group))
            fused = self._fused[param] = _Fused(adam, param.numel(), param.get_device(), copy.deepcopy(group["blocks"]))
        return fused

    def _step_sparsely(self, param: Tensor, gradient: Tensor, group: Mapping[str, Any]) -> bool:
        if torch.compiler.is_compiling():  # It cannot trace addresses.
            return self._step_untraced(param, gradient, group)
        adam, n_params, gpu, _ = self._fused_for(param, group)
        if adam is None or group["amsgrad"]:
            return False
        state = self._state_of(param, group)
        if (scale := vars(self).get("grad_scale")) is not None:  # Programs read the true gradients after a step.
            gradient = gradient.detach().div_(scale.to(param.device))
        gradient, steps = stored(gradient).contiguous(), state["step"]
        first, second = state["exp_avg"], state["exp_avg_sq"]
        for vector in param, gradient, first, second:
            is_dense = vector.dtype is torch.float32 and vector.is_contiguous()
            if not is_dense or vector.numel() != n_params or vector.get_device() != gpu:
                raise RuntimeError(
                    f"kiln's Adam needs a module's params, gradient and moments as {n_params} contiguous float32 on "
                    f"{param.device}, but one is {vector.numel()} {vector.dtype} on {vector.device}"
                )
        if steps.get_device() != gpu:
            steps = state["step"] = steps.to(param.device, torch.float32)
        rate, (beta1, beta2) = group["lr"], group["betas"]
        factor = rate.to(param.device, torch.float32) if isinstance(rate, Tensor) and not rate.is_cpu else None
        if (skips := vars(self).get("found_inf")) is not None:
            skips = skips.to(param.device, torch.float32)
        kind = bool(group["decoupled_weight_decay"]), bool(group["maximize"])
        adam.step(
            0 if gpu < 0 else torch._C._cuda_getCurrentRawStream(gpu),
            (param.data_ptr(), gradient.data_ptr(), first.data_ptr(), second.data_ptr(), steps.data_ptr()),
            (1.0 if factor is not None else float(rate), beta1, beta2, group["eps"], group["weight_decay"], *kind),
            (0 if factor is None else factor.data_ptr(), 0 if skips is None else skips.data_ptr()),
        )
        torch.autograd.graph.increment_version(param)
        return True

    _step_untraced = _disable_dynamo(_step_sparsely)

    @torch.no_grad()
    def _step_densely(self, params: list[Tensor], group: Mapping[str, Any]) -> None:
        states = [self._state_of(param, group) for param in params]
        moments = _MOMENTS[: 3 if group["amsgrad"] else 2]
        given = []
        for param, state in zip(params, states, strict=True):
            if param.grad is None or param.grad.is_sparse:
                raise RuntimeError("Adam takes no sparse tensors as gradients; use torch.optim.SparseAdam for those")
            tensors = [param, param.grad, *(state[name] for name in moments)]
            given.append([torch.view_as_real(tensor) for tensor in tensors] if param.is_complex() else tensors)
        taken = [_alike(tensors) for tensors in given]
        values, gradients, firsts, seconds, *largest = map(list, zip(*taken, strict=True))
        (dense_adamw if group["decoupled_weight_decay"] else dense_adam)(
            values,
            gradients,
            firsts,
            seconds,
            largest[0] if largest else [],
            [state["step"] for state in states],
            fused=True,
            grad_scale=getattr(self, "grad_scale", None),
            found_inf=getattr(self, "found_inf", None),
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            **{key: group[key] for key in ("amsgrad", "lr", "weight_decay", "eps", "maximize")},
        )
        for param, originals, results in zip(params, given, taken, strict=True):
            torch.autograd.graph.increment_version(param)
            for original, result in zip(originals, results, strict=True):
                if result is not original:
                    original.copy_(result)
