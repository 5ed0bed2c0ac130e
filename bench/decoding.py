"""Greedy generation, the same on every engine."""

from collections.abc import Callable, Iterator

import numpy as np

from bench.catalog import Array, Arrays

GENERATED_TOKENS = 50

# From new tokens to their logits, growing the caches. It may write over the array that the last call returned.
Advance = Callable[[Array], Array]
# Starts a sequence with empty caches, given the inputs that hold for all of it.
Decoder = Callable[[Arrays], Advance]


def _steps(decoder: Decoder, feeds: Arrays) -> Iterator[tuple[Array, Array]]:
    context = dict(feeds)
    tokens = context.pop("input_ids")
    advance = decoder(context)
    for _ in range(GENERATED_TOKENS):
        logits = advance(tokens)
        tokens = logits[:, -1:].argmax(axis=-1)
        yield tokens, logits


def generate(decoder: Decoder, feeds: Arrays) -> Arrays:
    """The tokens that follow the prompt in `feeds`."""
    return {"tokens": np.hstack([tokens for tokens, _ in _steps(decoder, feeds)])}


def generate_with_logits(decoder: Decoder, feeds: Arrays) -> Arrays:
    """Also the logits at every position, the prompt's included. They are too large to keep while timing."""
    tokens, logits = zip(*((tokens, logits.copy()) for tokens, logits in _steps(decoder, feeds)), strict=True)
    return {"tokens": np.hstack(tokens), "logits": np.hstack(logits)}
