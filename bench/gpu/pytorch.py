"""PyTorch's fastest ways to run a network, and a network with the layers of Silero VAD."""

from collections.abc import Callable, Sequence

import torch
from torch.nn import functional

WARM_UP_CALLS = 3


class SileroLike(torch.nn.Module):  # type: ignore[misc, unused-ignore]  # the base is Any where torch is absent
    """It keeps the states of a fixed set of streams, which is less than `run_streams` allows."""

    def __init__(self, streams: int) -> None:
        super().__init__()
        self.spectrum = torch.nn.Conv1d(1, 258, 256, stride=128, bias=False)
        self.encoder = torch.nn.ModuleList(
            torch.nn.Conv1d(inputs, outputs, 3, stride, padding=1)
            for inputs, outputs, stride in ((129, 128, 1), (128, 64, 2), (64, 64, 2), (64, 128, 1))
        )
        self.cell, self.head = torch.nn.LSTMCell(128, 128), torch.nn.Linear(128, 1)
        self.register_buffer("state", torch.zeros(2, streams, 128))

    def forward(self, chunks: torch.Tensor) -> torch.Tensor:
        real, imaginary = self.spectrum(functional.pad(chunks, (0, 64), "reflect")).chunk(2, dim=1)
        x = torch.sqrt(real * real + imaginary * imaginary)
        for layer in self.encoder:
            x = layer(x).relu()
        hidden, memory = self.cell(x[:, :, 0], (self.state[0], self.state[1]))
        self.state.copy_(torch.stack([hidden, memory]))
        return self.head(hidden.relu()).sigmoid()


def _as_graph(call: Callable[[], object]) -> Callable[[], None]:
    """Like Legato's calls, it returns when the result is there."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_CALLS):
            call()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        call()

    def replay(_owner_of_its_memory: object = call) -> None:
        graph.replay()
        torch.cuda.synchronize()

    return replay


def ways(network: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> dict[str, Callable[[], object]]:
    """f32 means f32 here too."""
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    network = network.eval().to(inputs[0].device, memory_format=torch.channels_last)
    inputs = [x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x for x in inputs]
    if not inputs[0].is_cuda:
        return {"plain": lambda: network(*inputs)}
    compiled = torch.compile(network, dynamic=False)
    return {"graph": _as_graph(lambda: network(*inputs)), "compiled graph": _as_graph(lambda: compiled(*inputs))}
