"""Every format. A new one needs its own package and an entry here, and nothing else."""

from runtime.formats import mge, mnn, ms, onnx, tflite
from runtime.formats.format import Format

# Formats with a magic number come first. ONNX and MNN have none, and are recognised by their structure.
FORMATS: dict[str, Format] = {each.FORMAT.name: each.FORMAT for each in (tflite, ms, mge, onnx, mnn)}
