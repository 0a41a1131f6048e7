"""The Muon optimizer (Jordan et al., 2024) for a whole model.

`torch.optim.Muon` accepts only matrices, and computes in bfloat16, which most CPUs emulate slowly.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch

_MOMENTUM = 0.9
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_STEP_COUNT = 4
_UPDATE_RMS = 0.2  # That of a typical AdamW update, so that one learning rate suits both kinds of parameter.


class Muon(torch.optim.AdamW):
    """Updates the hidden matrices of `model` with orthogonalized momentum, and its other parameters with
    AdamW. `weight_decay` applies to the hidden matrices only, and `beta2` to the others.
    """

    def __init__(self, model: Any, learning_rate: float, beta2: float, weight_decay: float) -> None:
        tables = (model.get_input_embeddings().weight, model.get_output_embeddings().weight)
        matrices_by_shape, others = defaultdict(list), []
        for parameter in (parameter for parameter in model.parameters() if parameter.requires_grad):
            if parameter.ndim == 2 and not any(parameter is table for table in tables):
                matrices_by_shape[parameter.shape].append(parameter)
            else:
                others.append(parameter)
        groups: list[dict[str, Any]] = [{"params": others, "weight_decay": 0.0}]
        groups += [{"params": matrices} for matrices in matrices_by_shape.values()]
        super().__init__(groups, learning_rate, (0.9, beta2), weight_decay=weight_decay, fused=True)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update all parameters from their gradients, and clear those of the hidden matrices.

        `closure` is not supported.
        """
        for group in self.param_groups[1:]:
            if matrices := [matrix for matrix in group["params"] if matrix.grad is not None]:
                updates = _orthogonalize(torch.stack([self._advance_momentum(m) for m in matrices]))
                step_size = group["lr"] * _UPDATE_RMS * max(matrices[0].shape) ** 0.5
                for matrix, update in zip(matrices, updates, strict=True):
                    matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=step_size)
                    matrix.grad = None  # AdamW skips a parameter that has no gradient.
        return super().step()

    def _advance_momentum(self, matrix: Any) -> torch.Tensor:
        """Add the gradient of `matrix` to its momentum, and return the Nesterov update."""
        if not (state := self.state[matrix]):
            # AdamW's `load_state_dict` requires a step count in every state.
            state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(matrix)}
        return torch.lerp(matrix.grad, state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)


def _orthogonalize(matrices: torch.Tensor) -> torch.Tensor:
    """Return the batch `matrices` with singular values moved towards 1 by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrices = torch.nn.functional.normalize(matrices, dim=(1, 2))  # type: ignore[arg-type]
    for _ in range(_NEWTON_SCHULZ_STEP_COUNT):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices
