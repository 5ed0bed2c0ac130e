"""Transformers that read their whole input at once. Learned positions fix ViT's image size and Whisper's length."""

import torch
import transformers

from bench.exports import Exportable, Tensors


def _outputs(model: torch.nn.Module, *inputs: torch.Tensor) -> Tensors:
    return list(model(*inputs).values())


def bert(repository: str, revision: str) -> Exportable:
    return _with_bert_inputs(transformers.BertModel.from_pretrained(repository, revision=revision))


def seeded_bert() -> Exportable:
    torch.manual_seed(0)
    return _with_bert_inputs(transformers.BertModel(transformers.BertConfig()))


def _with_bert_inputs(model: torch.nn.Module) -> Exportable:
    inputs = {
        name: (torch.ones(2, 16, dtype=torch.int64), {0: "batch", 1: "tokens"})
        for name in ("input_ids", "attention_mask", "token_type_ids")
    }
    return Exportable(model, _outputs, inputs, ["last_hidden_state", "pooler_output"])


def vit(repository: str, revision: str) -> Exportable:
    model = transformers.ViTForImageClassification.from_pretrained(repository, revision=revision)
    return Exportable(model, _outputs, {"pixel_values": (torch.zeros(2, 3, 224, 224), {0: "batch"})}, ["logits"])


def whisper(repository: str, revision: str) -> Exportable:
    model = transformers.WhisperModel.from_pretrained(repository, revision=revision).encoder
    features = torch.zeros(2, 80, 3000), {0: "batch"}
    return Exportable(model, _outputs, {"input_features": features}, ["last_hidden_state"])
