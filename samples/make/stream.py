"""A streaming tone detector, a recording for it, and a conversion that is right until the tone gets loud."""

import numpy as np
import onnx
import soundfile

from samples import FOLDER
from samples.make.sketch import Sketch, save_mnn

RATE, FRAME, BANDS, TAPS = 8000, 256, 8, 32
PITCH = 1000


def detector(*, relu6: bool) -> onnx.ModelProto:
    """It follows the level of each band over the frames, and says whether the band of the tone stands out."""
    net = Sketch()
    pitches = np.linspace(250, 2000, BANDS)
    filters = np.hanning(TAPS) * np.cos(2 * np.pi * pitches[:, None] * np.arange(TAPS) / RATE)
    samples = net.reshape("samples", "frame", 1, 1, 1, FRAME)
    bands = net.op("Conv", "bands", samples, net.constant("filters", 2 * filters[:, None, None]))
    if relu6:
        rectified = net.op("Clip", "rectified", bands, net.constant("zero", 0.0), net.constant("six", 6.0))
    else:
        rectified = net.op("Relu", "rectified", bands)
    level = net.reshape("level", net.op("GlobalAveragePool", "pooled", rectified), 1, BANDS)
    kept = net.op("Mul", "kept", "state", net.constant("decay", 0.7))
    state = net.op("Add", "state_out", kept, level)
    contrast = np.where(pitches == PITCH, 0.4, -0.1)[:, None]
    logit = net.op("Gemm", "logit", state, net.constant("contrast", contrast), net.constant("threshold", [-2.0]))
    net.op("Sigmoid", "tone", logit)
    return net.model({"frame": [1, FRAME], "state": [1, BANDS]}, {"tone": [1, 1], "state_out": [1, BANDS]})


def main() -> None:
    time = np.arange(32 * FRAME) / RATE
    swell = np.clip(2 * (time - 0.4), 0, 0.9)
    sound = swell * np.sin(2 * np.pi * PITCH * time) + np.random.default_rng(0).normal(0, 0.02, time.size)
    soundfile.write(FOLDER / "stream.wav", sound, RATE)
    first = {"frame": np.float32(sound[None, :FRAME]), "state": np.zeros((1, BANDS), np.float32)}
    onnx.save(detector(relu6=False), FOLDER / "stream.onnx")
    save_mnn(detector(relu6=True), FOLDER / "stream_faulty.mnn", **first)


if __name__ == "__main__":
    main()
