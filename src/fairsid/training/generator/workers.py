"""The processes that train together, through accelerate. Usually there is one."""

import os
from typing import Any

import torch
from torch import Tensor


def is_local_leader() -> bool:
    """Only that process logs, and writes checkpoints and outputs."""
    return os.environ.get("LOCAL_RANK", "0") == "0"


class Workers:
    def __init__(self, device: torch.device) -> None:
        self.accelerator, self.count, self.index = None, 1, 0
        # Its state is the whole process's, and a caller of `fit` may have set that up otherwise.
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            from accelerate import Accelerator

            self.accelerator = Accelerator(cpu=device.type == "cpu")
            self.count, self.index = self.accelerator.num_processes, self.accelerator.process_index

    def total(self, value: Tensor) -> Tensor:
        return self.accelerator.reduce(value, "sum") if self.accelerator else value

    def broadcast(self, value: Any) -> Any:
        if not self.accelerator:
            return value
        from accelerate.utils import broadcast_object_list

        return broadcast_object_list([value])[0]

    def gathered(self, value: Any) -> list[Any]:
        """Every worker's."""
        if not self.accelerator:
            return [value]
        from accelerate.utils import gather_object

        return gather_object([value])

    def add_up_gradients(self, parameters: list[torch.nn.Parameter]) -> None:
        """Every worker has a gradient for the same parameters, and for the same sparse rows."""
        if self.count == 1:
            return
        for parameter in parameters:
            if parameter.grad is not None and parameter.grad.is_sparse:
                parameter.grad = parameter.grad.coalesce()
        gradients = (parameter.grad for parameter in parameters if parameter.grad is not None)
        parts = [gradient.values() if gradient.is_sparse else gradient for gradient in gradients]
        totals = self.total(torch.cat([part.flatten() for part in parts]))
        for part, total in zip(parts, totals.split([p.numel() for p in parts]), strict=True):
            part.copy_(total.view_as(part))
