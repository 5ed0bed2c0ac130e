"""Image classifiers that take any batch and any image size."""

import timm
import torch
import torchvision

from bench.exports import Exportable

SETTLING_PASSES = 4


def _classifier(model: torch.nn.Module) -> Exportable:
    images = torch.zeros(2, 3, 224, 256), {0: "batch", 2: "height", 3: "width"}
    return Exportable(model, lambda model, images: [model(images)], {"images": images}, ["logits"])


def pretrained(repository: str, revision: str) -> Exportable:
    return _classifier(timm.create_model(f"hf-hub:{repository}@{revision}", pretrained=True))


def seeded(architecture: str) -> Exportable:
    torch.manual_seed(0)
    model = torchvision.models.get_model(architecture).train()
    # Untrained, the activations vanish unless batch normalization has seen their real sizes.
    batches = [torch.empty(4, 3, 224, 224).uniform_(-2, 2) for _ in range(SETTLING_PASSES)]
    torch.optim.swa_utils.update_bn(batches, model)
    return _classifier(model)
