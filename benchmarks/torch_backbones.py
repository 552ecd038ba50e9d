"""CompactNet, MobileFaceNet and IResNet in PyTorch."""

import torch
from torch import nn


class Residual(nn.Module):
    def __init__(self, body, shortcut=None):
        super().__init__()
        self.body = body
        self.shortcut = shortcut or nn.Identity()

    def forward(self, x):
        return self.body(x) + self.shortcut(x)


class View(nn.Module):
    def forward(self, x):
        return x.view(x.size(0), -1)


def compact_net(shape, widths, depths, features):
    """For faces of this shape, channels first."""

    def conv(inputs, outputs, side, padding=0):
        return nn.Conv2d(inputs, outputs, side, padding=padding, bias=False)

    layers, inputs = [], shape[0]
    for stage, (width, depth) in enumerate(zip(widths, depths, strict=True)):
        layers += [conv(inputs, width, 3 if stage else 4), nn.MaxPool2d(2), nn.BatchNorm2d(width), nn.ReLU(True)]
        for _ in range(depth):
            first, second = ([conv(width, width, 3, 1), nn.BatchNorm2d(width)] for _ in range(2))
            layers += [Residual(nn.Sequential(*first, nn.ReLU(True), *second)), nn.ReLU(True)]
        inputs = width
    top = 4 * inputs // 3
    trunk = nn.Sequential(*layers, conv(inputs, top, 2), nn.BatchNorm2d(top), nn.ReLU(True), nn.Flatten())
    flat = trunk(torch.zeros(2, *shape)).shape[1]
    return nn.Sequential(trunk, nn.Linear(flat, features, bias=False), nn.BatchNorm1d(features))


def layer(inputs, outputs, side, stride=1, groups=1, linear=False, padded=True):
    conv = nn.Conv2d(inputs, outputs, side, stride, side // 2 * padded, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.Identity() if linear else nn.PReLU(outputs))


def mobile_face_net():
    layers = [layer(3, 64, 3, 2), layer(64, 64, 3, groups=64)]
    inputs = 64
    for expansion, outputs, blocks, first_stride in (
        (2, 64, 5, 2),
        (4, 128, 1, 2),
        (2, 128, 6, 1),
        (4, 128, 1, 2),
        (2, 128, 2, 1),
    ):
        for stride in [first_stride] + [1] * (blocks - 1):
            wide = inputs * expansion
            body = nn.Sequential(
                layer(inputs, wide, 1), layer(wide, wide, 3, stride, wide), layer(wide, outputs, 1, linear=True)
            )
            layers.append(Residual(body) if stride == 1 else body)
            inputs = outputs
    top = [
        layer(128, 512, 1),
        layer(512, 512, 7, groups=512, linear=True, padded=False),
        layer(512, 128, 1, linear=True),
    ]
    return nn.Sequential(*layers, *top, View())


def iresnet(blocks=(2, 2, 2, 2)):
    layers = [layer(3, 64, 3)]
    inputs = 64
    for outputs, count in zip((64, 128, 256, 512), blocks, strict=True):
        for stride in [2] + [1] * (count - 1):
            body = [nn.BatchNorm2d(inputs), layer(inputs, outputs, 3), layer(outputs, outputs, 3, stride, linear=True)]
            layers.append(
                Residual(nn.Sequential(*body), layer(inputs, outputs, 1, 2, linear=True) if stride == 2 else None)
            )
            inputs = outputs
    top = [nn.BatchNorm2d(512), nn.Flatten(), nn.Dropout(0.4), nn.Linear(512 * 49, 512), nn.BatchNorm1d(512)]
    return nn.Sequential(*layers, *top)
