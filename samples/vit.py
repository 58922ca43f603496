"""The PyTorch source of vit.onnx. It ships beside that sample so that opscope can show each op's line.

opscope never imports it. vit.onnx stores its line numbers, so run `make samples-vit` after any change.
"""

from torch import Tensor, nn

WIDTH, HEADS, LAYERS, TOKENS, CLASSES = 24, 3, 4, 36, 4


class Attention(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.o_proj = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        query = self.q_proj(x).unflatten(-1, (HEADS, -1)).transpose(1, 2)
        key = self.k_proj(x).unflatten(-1, (HEADS, -1)).permute(0, 2, 3, 1)
        value = self.v_proj(x).unflatten(-1, (HEADS, -1)).transpose(1, 2)
        scores = query @ key * (WIDTH // HEADS) ** -0.5
        probabilities = scores.softmax(-1)
        return self.o_proj((probabilities @ value).transpose(1, 2).flatten(2))


class EncoderLayer(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.attention = nn.LayerNorm(WIDTH), Attention()
        self.norm2 = nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class Stem(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 8, 3, stride=2, padding=1)
        self.conv2 = nn.Conv2d(8, 16, 3, stride=2, padding=1)
        self.conv3 = nn.Conv2d(16, WIDTH, 3, stride=2, padding=1)
        self.positions = nn.Parameter(nn.init.normal_(Tensor(TOKENS, WIDTH), std=0.02))

    def forward(self, image: Tensor) -> Tensor:
        x = self.conv1(image - 0.3).relu()
        x = self.conv2(x).relu()
        return self.conv3(x).flatten(2).transpose(1, 2) + self.positions


class VisionTransformer(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.stem = Stem()
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(LAYERS))
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, CLASSES)

    def forward(self, image: Tensor) -> Tensor:
        x = self.stem(image)
        for layer in self.layers:
            x = layer(x)
        return self.head(self.norm(x).mean(1))
