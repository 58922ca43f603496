"""Small real models, for the picker and the guides. `make samples` remakes them."""

from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).resolve().parent


@dataclass(frozen=True, slots=True)
class Sample:
    """A model, and how the picker opens it to show what it is for."""

    file: str
    title: str
    description: str
    reference: str | None = None  # the sample to `diff` it against
    isolate: bool = False
    precision: str | None = None
    shape: str | None = None
    source: str | None = None  # an input in place of its own

    @property
    def path(self) -> Path:
        return FOLDER / self.file


def located(text: str) -> str:
    """`sample:shapes.mnn` names a sample, wherever opscope is installed."""
    from runtime.errors import UsageError  # not above: the environments that remake the samples lack the runtime

    if not text.startswith("sample:"):
        return text
    name, shipped = text.removeprefix("sample:"), sorted(path.name for path in FOLDER.glob("[!_]*.*"))
    if name not in shipped:
        raise UsageError(f"There is no sample {name!r}. There are {', '.join(each.file for each in SAMPLES)}.")
    return str(FOLDER / name)


def own_input(model: Path) -> Path | None:
    """The input that is shipped with a model, if it is one of the samples."""
    model = model.resolve()
    shipped = model.with_suffix(".input.npz")
    return shipped if model.parent == FOLDER and shipped.exists() else None


SAMPLES = (
    Sample("shapes.mnn", "Shape classifier", "A trained ShuffleNet and a triangle. Start here."),
    Sample("vit.onnx", "Modules and source lines", "A vision transformer from PyTorch, folded by module."),
    Sample("transformer.mnn", "Transformer", "One encoder layer, with a dynamic length."),
    Sample("shapes_faulty.mnn", "A faulty conversion", "One op was converted wrongly; diff finds it.", "shapes.onnx"),
    Sample("overflow.mnn", "NaN in fp16", "Right in float32 and NaN in fp16. Press w, Enter, c.", precision="fp16"),
    Sample("baked.mnn", "A baked size", "It fails at another input size. Type :bt to see why.", shape="1x3x64x64"),
    Sample("shapes_int8.mnn", "Ruined by int8", "One op loses the answer.", "shapes_float.mnn", isolate=True),
    Sample(
        "stream_faulty.mnn",
        "Wrong later",
        "A tone detector goes wrong mid-recording.",
        "stream.onnx",
        source="stream.wav",
    ),
    Sample("shapes.onnx", "ONNX", "The source that shapes.mnn was converted from."),
    Sample("stripes.tflite", "TFLite", "An int8 network that tells which way stripes run."),
    Sample("shapes_lite.ms", "MindSpore Lite", "The shape classifier, converted to NHWC."),
    Sample("recurrence.ms", "A MindSpore Lite loop", "A recurrent cell that runs by tail calls."),
    Sample("packed.mge", "MegEngine", "A residual block, packed as NCHW44."),
)
