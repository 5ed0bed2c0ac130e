"""Decoders whose one graph serves the prompt and every later token, with the caches as inputs and outputs."""

from typing import Any

import torch
import transformers

from bench.exports import Exportable, Tensors

BATCH, TOKENS, PAST = 2, 3, 5  # of the example that is traced


def _names(pattern: str, layers: int) -> list[str]:
    return [f"{pattern.format(layer)}.{part}" for layer in range(layers) for part in ("key", "value")]


def _cache(tensors: Tensors) -> transformers.DynamicCache:
    """Sets the layers directly: the constructor would copy each tensor through a Concat."""
    cache = transformers.DynamicCache()
    for keys, values in zip(tensors[::2], tensors[1::2], strict=True):
        layer = transformers.DynamicLayer()  # type: ignore[no-untyped-call, unused-ignore]
        layer.lazy_initialization(keys, values)
        layer.keys, layer.values = keys, values
        cache.layers.append(layer)
    return cache


def _tensors(cache: transformers.DynamicCache) -> Tensors:
    layers: list[Any] = cache.layers
    return [tensor for layer in layers for tensor in (layer.keys, layer.values)]


def _input_ids() -> dict[str, tuple[torch.Tensor, dict[int, str]]]:
    return {"input_ids": (torch.ones(BATCH, TOKENS, dtype=torch.int64), {0: "batch", 1: "tokens"})}


def gpt2(repository: str, revision: str) -> Exportable:
    model = transformers.GPT2LMHeadModel.from_pretrained(repository, revision=revision)
    layers, heads = model.config.n_layer, model.config.n_head
    size = model.config.n_embd // heads

    def call(model: torch.nn.Module, input_ids: torch.Tensor, *past: torch.Tensor) -> Tensors:
        cache = _cache(past)
        return [model(input_ids, cache=cache).logits, *_tensors(cache)]

    inputs = _input_ids()
    for name in _names("past_key_values.{}", layers):
        inputs[name] = torch.zeros(BATCH, heads, PAST, size), {0: "batch", 2: "past"}
    return Exportable(model, call, inputs, ["logits", *_names("present.{}", layers)], external_data=False)


def whisper(repository: str, revision: str) -> Exportable:
    """Takes the cross-attention's keys and values ready made. Projecting them is 50 times the work of a token."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(repository, revision=revision)
    config = model.config
    layers, heads, frames = config.decoder_layers, config.decoder_attention_heads, config.max_source_positions
    size = config.d_model // heads

    def call(model: Any, input_ids: torch.Tensor, *past: torch.Tensor) -> Tensors:
        own, cross = _cache(past[: 2 * layers]), _cache(past[2 * layers :])
        # Never read, but without it the layers skip their cross-attention.
        encoded = torch.zeros(input_ids.shape[0], frames, config.d_model)
        cache = transformers.EncoderDecoderCache(own, cross)
        hidden = model.model.decoder(input_ids, encoder_hidden_states=encoded, cache=cache).last_hidden_state
        return [model.proj_out(hidden), *_tensors(own)]

    inputs = _input_ids()
    for name in _names("past_key_values.{}.decoder", layers):
        inputs[name] = torch.zeros(BATCH, heads, PAST, size), {0: "batch", 2: "past"}
    for name in _names("past_key_values.{}.encoder", layers):
        inputs[name] = torch.zeros(BATCH, heads, frames, size), {0: "batch"}
    return Exportable(model, call, inputs, ["logits", *_names("present.{}.decoder", layers)], external_data=False)
