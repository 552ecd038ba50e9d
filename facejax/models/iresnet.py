"""IResNet, the backbone of ArcFace (Deng et al. 2019)."""

import flax.linen as nn
from jaxtyping import Array, Float

from facejax.errors import FacejaxError
from facejax.models.blocks import Conv, PReLU, batch_norm, centred
from facejax.ops.channels_last import Maps

_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 14, 3), 100: (3, 13, 30, 3)}
_WIDTHS = (64, 128, 256, 512)


class Block(nn.Module):
    """A residual block that begins with its normalisation, and has no activation after the sum."""

    channels: int
    stride: int

    @nn.compact
    def __call__(self, x: Maps, train: bool) -> Maps:
        y = Conv(self.channels)(batch_norm(x, train))
        y = PReLU()(batch_norm(y, train))
        y = batch_norm(Conv(self.channels, stride=self.stride)(y), train)
        if y.shape != x.shape:
            x = batch_norm(Conv(self.channels, size=1, stride=self.stride)(x), train)
        return x + y


class IResNet(nn.Module):
    """A ResNet that keeps the face's full size in its first layer, and ends in a dense layer on the whole last map.

    Attributes:
        depth: 18, 34, 50 or 100.
        features: The length of an embedding.
        dropout: The share of the last map that is dropped while training.
    """

    depth: int = 50
    features: int = 512
    dropout: float = 0.0

    @nn.compact
    def __call__(self, faces: Maps, train: bool = False) -> Float[Array, "batch features"]:
        if self.depth not in _BLOCKS:
            raise FacejaxError(f"an IResNet's depth is one of {', '.join(map(str, _BLOCKS))}, not {self.depth}")
        x = PReLU()(batch_norm(Conv(_WIDTHS[0])(centred(faces)), train))
        for channels, blocks in zip(_WIDTHS, _BLOCKS[self.depth], strict=True):
            for number in range(blocks):
                x = Block(channels, stride=2 if number == 0 else 1)(x, train)
        x = batch_norm(x, train).reshape(len(x), -1)
        x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return batch_norm(nn.Dense(self.features, name="dense")(x), train, use_scale=False)
