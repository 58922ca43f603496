"""How often `diff` names the right module: python -m tests.pytorch.accuracy FOLDER [FAULTS_OF_EACH_KIND [SEED]]

The exports are kept in FOLDER. With transformers installed, four of its architectures are added.
"""

import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import torch

import inspector
from tests.pytorch.architectures import ARCHITECTURES, built
from tests.pytorch.exports import all_exports
from tests.pytorch.faults import planted


class LastHiddenState(torch.nn.Module):
    def __init__(self, model, name):
        super().__init__()
        self.model, self.name = model, name

    def forward(self, x):
        mask = {"attention_mask": torch.ones_like(x)} if "ids" in self.name else {}
        return self.model(**{self.name: x}, **mask).last_hidden_state


def from_transformers():
    import transformers as library
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    size = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
    size |= {"attn_implementation": "eager"}  # MNN cannot convert the export of PyTorch's fused attention.
    whisper = library.WhisperConfig(
        d_model=32,
        encoder_layers=2,
        encoder_attention_heads=4,
        encoder_ffn_dim=48,
        num_mel_bins=8,
        max_source_positions=10,
    )
    convnext = library.ConvNextConfig(hidden_sizes=[8, 16], depths=[1, 1], num_stages=2, layer_scale_init_value=1.0)
    llama = library.LlamaConfig(vocab_size=50, num_key_value_heads=2, use_cache=False, **size)
    models = {
        "BERT": (lambda: library.BertModel(library.BertConfig(vocab_size=50, **size), False), "input_ids", (1, 12)),
        "Llama": (lambda: library.LlamaModel(llama), "input_ids", (1, 12)),
        "Whisper": (lambda: WhisperEncoder(whisper), "input_features", (1, 8, 20)),
        "ConvNeXt": (lambda: library.ConvNextModel(convnext), "pixel_values", (1, 3, 32, 32)),
    }

    def maker(make, name, shape):
        return lambda: (
            LastHiddenState(make(), name),
            {"x": torch.randint(50, shape) if "ids" in name else torch.randn(shape)},
        )

    return {f"{title} (transformers)": maker(*each) for title, each in models.items()}


def changes_outputs(module, faulty, inputs):
    """A fault that moves no output by ten times the tolerance is not counted."""
    with torch.no_grad():
        right, wrong = (torch.utils._pytree.tree_leaves(each(**inputs)) for each in (module, faulty))
    return any((a - b).abs().max() > 0.01 * a.abs().max() for a, b in zip(right, wrong, strict=True))


def measure(title, make, folder, each_kind, seed):
    """Counts of outcomes, by the kind of file."""
    module, inputs = built(make)
    kept = {f"{path.stem} {path.suffix[1:].upper()}": path for path in sorted(folder.glob("*.[om]n*"))}
    files, counts = kept or all_exports(module, inputs, folder), Counter()
    faults = [each for each in planted(module, each_kind, seed) if changes_outputs(module, each[2], inputs)]
    for file, path in files.items():
        result = inspector.diff(path, module, inputs)
        counts[file, "right export agrees" if result.agrees else "false alarm"] += 1
        if not result.agrees:
            print(f"{title}, {file}: false alarm: {result.text().splitlines()[0]}")
            continue
        for kind, name, faulty in faults:
            result = inspector.diff(path, faulty, inputs)
            named = result.first and result.first["module"]
            outcome = "right module" if named == name else "missed" if result.agrees else "other module"
            counts[file, outcome] += 1
            if outcome != "right module":
                print(f"{title}, {file}: {kind} in {name}: {outcome}: {named}", flush=True)
    return counts


def main(folder, each_kind="3", seed="0", only=""):
    totals = Counter()
    for title, make in (ARCHITECTURES | (from_transformers() if find_spec("transformers") else {})).items():
        if only in title:
            totals += measure(title, make, Path(folder, title), int(each_kind), int(seed))
    for (file, outcome), count in sorted(totals.items()):
        print(f"{file:12} {outcome:20} {count}")


if __name__ == "__main__":
    main(*sys.argv[1:])
