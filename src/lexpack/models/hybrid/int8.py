"""Running an encoder's linear layers in 8-bit integers, which is quicker on x86 CPUs.

Each token is scaled by itself. torch's own dynamic quantisation scales a whole batch at once, so a
text's answer would depend on the texts beside it.
"""

import copy
import platform
from typing import Any

import torch
from torch import Tensor, nn

# Without VNNI, a CPU adds pairs of products in 16 bits, which weights of 8 bits would overflow.
_LARGEST_WEIGHT = 63
_LARGEST_INPUT, _ZERO = 127, 128


class _Linear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight = layer.weight  # Some models look at its type.
        self._bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias.detach()
        self._scales = layer.weight.detach().abs().amax(1).clamp(min=1e-12) / _LARGEST_WEIGHT
        rounded = (layer.weight.detach() / self._scales[:, None]).round().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(rounded, None)
        self._zeros = torch.zeros(layer.out_features, dtype=torch.long)
        self._middle = torch.tensor(_ZERO + 0.5)  # The half makes truncation round.

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        largest = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
        scales = largest.clamp(min=1e-12) / _LARGEST_INPUT
        rounded = torch.addcdiv(self._middle, rows, scales).to(torch.uint8)
        weights = self._packed, self._scales, self._zeros
        plain = None, 1.0, 0, torch.float32, "none", list[float](), ""
        products = torch.ops.onednn.qlinear_pointwise(rounded, 1.0, _ZERO, *weights, *plain)
        torch.addcmul(self._bias, products, scales, out=products)
        outputs: Tensor = products.view(*inputs.shape[:-1], -1)
        return outputs


def quantised(body: Any) -> Any:
    """Return a copy with 8-bit linear layers that shares the other weights, if it can run here."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    if body.device.type != "cpu" or not is_x86 or not hasattr(torch.ops.onednn, "qlinear_prepack"):
        return None
    twin = copy.deepcopy(body, {id(each): each for each in body.parameters()})
    for parent in list(twin.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear:
                setattr(parent, name, _Linear(child))
    return twin
