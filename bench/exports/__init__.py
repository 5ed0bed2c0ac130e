"""Models that are published for PyTorch alone. Nothing here is imported until one has to be made."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch

Tensors = Sequence[torch.Tensor]


class Exportable(torch.nn.Module):  # type: ignore[misc, unused-ignore]  # the base is Any where torch is absent
    """A model behind a flat list of tensors in and out, which is all that ONNX has.

    `inputs` gives an example of each and names its open axes. Their sizes must exceed 1, or the tracer fixes them.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        call: Callable[..., Tensors],
        inputs: dict[str, tuple[torch.Tensor, dict[int, str]]],
        outputs: list[str],
        external_data: bool = True,  # the exporter's default
    ) -> None:
        super().__init__()
        self.model = model  # makes the weights that `call` reaches ours, and so the file's
        self.call, self.inputs, self.outputs, self.external_data = call, inputs, outputs, external_data

    def forward(self, *tensors: torch.Tensor) -> Tensors:
        return self.call(self.model, *tensors)

    def export(self, path: Path) -> None:
        examples, open_axes = zip(*self.inputs.values(), strict=True)
        torch.onnx.export(
            self.eval(),
            examples,
            path,
            input_names=list(self.inputs),
            output_names=self.outputs,
            dynamic_shapes={"tensors": open_axes},
            external_data=self.external_data,
            verbose=False,
        )
