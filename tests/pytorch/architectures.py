"""Small networks of well-known designs, with seeded weights. Each of ARCHITECTURES gives a module and its inputs."""

import torch
import torch.nn.functional as F
from torch import nn


def conv_bn(a, b, kernel=3, stride=1, groups=1, activation=nn.ReLU):
    layers = [nn.Conv2d(a, b, kernel, stride, kernel // 2, groups=groups, bias=False), nn.BatchNorm2d(b)]
    return nn.Sequential(*layers, *([activation(inplace=True)] if activation else []))


class BasicBlock(nn.Module):
    def __init__(self, a, b, stride):
        super().__init__()
        self.conv1, self.bn1 = conv_bn(a, b, 3, stride, activation=None)
        self.conv2, self.bn2 = conv_bn(b, b, activation=None)
        self.relu = nn.ReLU(inplace=True)  # It is used twice.
        self.downsample = conv_bn(a, b, 1, stride, activation=None) if stride > 1 else nn.Identity()

    def forward(self, x):
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        out += self.downsample(x)
        return self.relu(out)


def resnet():
    blocks = [BasicBlock(8, 8, 1), BasicBlock(8, 16, 2), BasicBlock(16, 24, 2)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(24, 10)]
    return nn.Sequential(conv_bn(3, 8, 7, 2), nn.MaxPool2d(3, 2, 1), *blocks, *head), {
        "input": torch.randn(1, 3, 64, 64)
    }


class InvertedResidual(nn.Module):
    def __init__(self, a, b, stride):
        super().__init__()
        wide, self.adds = 3 * a, a == b and stride == 1
        self.expand = conv_bn(a, wide, 1, activation=nn.Hardswish)
        self.depthwise = conv_bn(wide, wide, 3, stride, wide, nn.ReLU6)
        squeeze = [nn.AdaptiveAvgPool2d(1), nn.Conv2d(wide, a, 1), nn.ReLU(), nn.Conv2d(a, wide, 1), nn.Hardsigmoid()]
        self.gate, self.project = nn.Sequential(*squeeze), conv_bn(wide, b, 1, activation=None)

    def forward(self, x):
        y = self.depthwise(self.expand(x))
        y = self.project(y * self.gate(y))
        return x + y if self.adds else y


def mobilenet():
    blocks = [InvertedResidual(8, 8, 1), InvertedResidual(8, 12, 2), InvertedResidual(12, 12, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2, inplace=True), nn.Linear(12, 10)]
    stem = conv_bn(3, 8, 3, 2, activation=nn.Hardswish)
    return nn.Sequential(stem, *blocks, *head), {"input": torch.randn(1, 3, 32, 32)}


class UNet(nn.Module):
    def __init__(self):
        super().__init__()

        def unit(a, b):
            return nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.GroupNorm(2, b), nn.LeakyReLU(0.1))

        self.down1, self.down2, self.middle, self.pool = unit(3, 6), unit(6, 12), unit(12, 12), nn.MaxPool2d(2)
        self.grow, self.up2 = nn.Upsample(scale_factor=2, mode="bilinear"), unit(24, 12)
        self.deconv, self.up1, self.out = nn.ConvTranspose2d(12, 6, 2, 2), unit(12, 6), nn.Conv2d(6, 2, 1)

    def forward(self, image):
        fine = self.down1(image)
        coarse = self.down2(self.pool(fine))
        x = self.up2(torch.cat([coarse, self.grow(self.middle(self.pool(coarse)))], 1))
        return self.out(self.up1(torch.cat([fine, self.deconv(x)], 1)))


class ShuffleUnit(nn.Module):
    def __init__(self, c):
        super().__init__()
        self.branch = nn.Sequential(
            conv_bn(c, c, 1), conv_bn(c, c, 3, 1, c, None), conv_bn(c, c, 1, activation=nn.SiLU)
        )

    def forward(self, x):
        a, b = x.chunk(2, 1)
        x = torch.cat([a, self.branch(b)], 1)
        return x.view(1, 2, -1, *x.shape[2:]).transpose(1, 2).reshape(x.shape)


class Detector(nn.Module):
    """It writes its boxes through views, and returns a dict."""

    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(conv_bn(3, 12, 3, 2), ShuffleUnit(6), nn.AvgPool2d(2), ShuffleUnit(6))
        self.box, self.score, self.squash = nn.Conv2d(12, 4, 1), nn.Conv2d(12, 5, 1), nn.Sigmoid()

    def forward(self, image):
        features = self.backbone(image)
        boxes = self.box(features).flatten(2).transpose(1, 2).sigmoid()
        boxes[..., 2:] = (boxes[..., 2:] * 2) ** 2
        return {"boxes": boxes * 32, "scores": self.squash(self.score(features))}


class Recogniser(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(8, 12, 3, padding=1), nn.Tanh())
        self.lstm, self.gru = nn.LSTM(12, 10, bidirectional=True, batch_first=True), nn.GRU(20, 14, batch_first=True)
        self.classes = nn.Sequential(nn.Linear(14, 9), nn.LogSoftmax(-1))

    def forward(self, frames):
        return self.classes(self.gru(self.lstm(self.front(frames).transpose(1, 2))[0])[0])


class VisionTransformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches, self.positions = nn.Conv2d(3, 24, 8, 8), nn.Parameter(torch.randn(1, 16, 24))
        layers = (
            nn.TransformerEncoderLayer(24, 3, 40, 0.0, nn.GELU(), batch_first=True, norm_first=True) for _ in "ab"
        )
        self.blocks, self.norm, self.head = nn.Sequential(*layers), nn.LayerNorm(24), nn.Linear(24, 10)

    def forward(self, image):
        x = self.patches(image).flatten(2).transpose(1, 2) + self.positions
        return self.head(self.norm(self.blocks(x)).mean(1))


class Attention(nn.Module):
    def __init__(self, width, rotary):
        super().__init__()
        self.q, self.k, self.v, self.o = (nn.Linear(width, width, bias=not rotary) for _ in range(4))
        self.softmax, self.rotary = nn.Softmax(-1), rotary

    def forward(self, x, mask):
        q, k, v = (each(x).unflatten(-1, (4, -1)).transpose(1, 2) for each in (self.q, self.k, self.v))
        if self.rotary:
            angles = (torch.arange(x.shape[1])[:, None] * 0.3 ** torch.arange(q.shape[-1] // 2)).repeat(1, 2)
            q, k = (each * angles.cos() + half_turned(each) * angles.sin() for each in (q, k))
        weights = self.softmax(q @ k.transpose(2, 3) * q.shape[-1] ** -0.5 + mask)
        return self.o((weights @ v).transpose(1, 2).flatten(2))


def half_turned(x):
    first, second = x.chunk(2, -1)
    return torch.cat([-second, first], -1)


class EncoderLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention, self.norm1, self.norm2 = Attention(32, rotary=False), nn.LayerNorm(32), nn.LayerNorm(32)
        self.mlp = nn.Sequential(nn.Linear(32, 48), nn.GELU(), nn.Linear(48, 32))

    def forward(self, x, mask):
        x = self.norm1(x + self.attention(x, mask))
        return self.norm2(x + self.mlp(x))


class Bert(nn.Module):
    """It takes a keyword, and returns a tuple."""

    def __init__(self):
        super().__init__()
        self.words, self.norm = nn.Embedding(50, 32), nn.LayerNorm(32)
        self.layers = nn.ModuleList([EncoderLayer(), EncoderLayer()])
        self.pooler = nn.Sequential(nn.Linear(32, 32), nn.Tanh())

    def forward(self, input_ids, unused=None, attention_mask=None):
        x, mask = self.norm(self.words(input_ids)), (1.0 - attention_mask[:, None, None].float()) * -1e9
        for layer in self.layers:
            x = layer(x, mask)
        return x, self.pooler(x[:, 0])


class RMSNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(width)), 1e-6

    def forward(self, x):
        return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.eps))


class DecoderLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.attention, self.norm2 = RMSNorm(32), Attention(32, rotary=True), RMSNorm(32)
        self.gate, self.up, self.down = (nn.Linear(a, b, bias=False) for a, b in ((32, 56), (32, 56), (56, 32)))
        self.act = nn.SiLU()

    def forward(self, x, mask):
        x = x + self.attention(self.norm1(x), mask)
        y = self.norm2(x)
        return x + self.down(self.act(self.gate(y)) * self.up(y))


class Llama(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.layers = nn.Embedding(50, 32), nn.ModuleList([DecoderLayer(), DecoderLayer()])
        self.norm, self.head = RMSNorm(32), nn.Linear(32, 50, bias=False)

    def forward(self, input_ids):
        x, mask = self.embed(input_ids), torch.full((input_ids.shape[1],) * 2, -1e9).triu(1)
        for layer in self.layers:
            x = layer(x, mask)
        return self.head(self.norm(x))


class SuperResolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.enter = nn.Sequential(nn.ReflectionPad2d(2), nn.Conv2d(3, 10, 5), nn.PReLU(10))
        self.body = nn.Sequential(nn.Conv2d(10, 10, 3, 1, 2, 2), nn.InstanceNorm2d(10, affine=True), nn.ELU())
        self.leave = nn.Sequential(nn.Conv2d(10, 12, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, image):
        x = self.enter(image)
        return self.leave(x + self.body(x)) + F.interpolate(image, scale_factor=2.0)


def _tokens():
    return torch.randint(50, (1, 12))


ARCHITECTURES = {
    "ResNet": resnet,
    "MobileNetV3": mobilenet,
    "U-Net": lambda: (UNet(), {"image": torch.randn(1, 3, 24, 32)}),
    "ShuffleNet detector": lambda: (Detector(), {"image": torch.randn(1, 3, 24, 32)}),
    "LSTM and GRU": lambda: (Recogniser(), {"frames": torch.randn(1, 8, 7)}),
    "ViT": lambda: (VisionTransformer(), {"image": torch.randn(1, 3, 32, 32)}),
    "BERT": lambda: (Bert(), {"input_ids": _tokens(), "attention_mask": (torch.arange(12) < 9).long()[None]}),
    "Llama": lambda: (Llama(), {"input_ids": _tokens()}),
    "Super-resolution": lambda: (SuperResolution(), {"image": torch.randn(1, 3, 12, 14)}),
}


@torch.no_grad()
def built(make, seed=0):
    """No weight keeps a neutral value such as a scale of 1, which would hide faults."""
    torch.manual_seed(seed)
    module, inputs = make()
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if tensor.is_floating_point() and tensor.ndim == 1 and "freq" not in name:
            tensor.uniform_(*((-0.3, 0.3) if "bias" in name or "mean" in name else (0.6, 1.4)))
        elif tensor.ndim > 1 and "weight" in name:
            nn.init.kaiming_normal_(tensor, nonlinearity="linear")
    return module.eval(), inputs
