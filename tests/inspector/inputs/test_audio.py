import wave

import numpy as np
import pytest
import soundfile

from inspector.inputs.feed import InputOptions
from inspector.job import Job
from runtime.errors import OpscopeError
from tests.inspector.inputs.models import from_text, taking, tensor


def recorded(path, samples, rate=16000):
    samples = np.asarray(samples, "<i2")
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1] if samples.ndim > 1 else 1, 2, rate, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return str(path)


def frames(path, options=None, **declared):
    job = Job(taking(tensor(**declared)), InputOptions((path,), **(options or {})))
    return [run.job.feed.values[0].array for run in job.runs()]


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((1, 3), {}, [[[1, 2, 3]], [[4, 5, 0]]]),
        ((3,), {"hop": 2}, [[0, 1, 2], [2, 3, 4], [4, 5, 0]]),
        ((None, None), {}, [[[1, 2, 3, 4, 5]]]),
        ((None, None), {"shapes": ("1x4",)}, [[[1, 2, 3, 4]], [[5, 0, 0, 0]]]),
    ],
)
def test_a_recording_is_cut_into_frames(tmp_path, shape, options, expected):
    found = frames(recorded(tmp_path / "a.WAV", [1, 2, 3, 4, 5]), options, shape=shape)
    assert [(each * 32768).tolist() for each in found] == expected


def test_channels_are_kept_or_averaged(tmp_path):
    path = recorded(tmp_path / "a.wav", [[2, 4], [6, 8], [0, 2]])
    assert frames(path, shape=(1, 3), dtype="int16")[0].tolist() == [[3, 7, 1]]
    assert frames(path, shape=(1, 2, 3), dtype="int16")[0].tolist() == [[[2, 6, 0], [4, 8, 2]]]
    assert frames(path, shape=(3, 2), dtype="int16")[0].tolist() == [[2, 4], [6, 8], [0, 2]]


def test_resampling_keeps_a_tone_and_removes_what_would_alias(tmp_path):
    def tone(hertz, rate):
        return np.sin(2 * np.pi * hertz * np.arange(rate // 2) / rate) / 4

    path = recorded(tmp_path / "a.wav", np.rint((tone(440, 44100) + tone(12000, 44100)) * 32768), 44100)
    (found,) = frames(path, {"rate": 16000}, shape=(None,))
    np.testing.assert_allclose(found[200:-200], tone(440, 16000)[200:-200], atol=1e-3)


@pytest.mark.parametrize(("rate", "told", "length"), [(16000, 16000, 576), (8000, 8000, 288), (22050, 16000, 576)])
def test_a_voice_detector_gets_its_rate_context_and_state(tmp_path, rate, told, length):
    model = from_text(
        """g (float[b, n] input, float[2, b, 4] state, int64 sr) => (float[b, n] output, float[2, b, 4] stateN)
        { output = Neg(input)  stateN = Exp(state) }""",
        tmp_path,
    )
    job = Job(model, InputOptions((recorded(tmp_path / "a.wav", np.arange(rate // 20), rate),)))
    (first, state, sr), (second, carried, _) = (run.job.feed.values.values() for run in job.runs())
    assert (first.shape, sr.item(), state.array.max(), carried.array.min()) == ((1, length), told, 0, 1)
    np.testing.assert_array_equal(first.array[:, -length // 9 :], second.array[:, : length // 9])
    assert f"assumed that the model takes {told:,} Hz" in job.feed.notes[0]
    first, state, sr = Job(model).feed.values.values()
    assert (first.shape, state.shape, sr.item()) == ((1, 576), (2, 1, 4), 16000)


def test_a_long_recording_in_a_folder_is_not_cut_short_silently(tmp_path):
    recorded(tmp_path / "long.wav", [1] * 4), recorded(tmp_path / "short.wav", [1] * 3)
    long, short = Job(taking(tensor()), InputOptions((str(tmp_path),))).runs()
    assert "2 frames long" in str(long.error) and short.job


@pytest.mark.parametrize(
    ("samples", "shape", "message"),
    [([1], (1, 80, 300), "spectrogram"), ([1], (1, 80, None), "spectrogram"), ([], (1, 3), "no samples")],
)
def test_what_does_not_fit_is_explained(tmp_path, samples, shape, message):
    with pytest.raises(OpscopeError, match=message):
        frames(recorded(tmp_path / "a.wav", samples), shape=shape)


def test_a_damaged_recording_is_named(tmp_path):
    (tmp_path / "a.wav").write_bytes(b"RIFF but no more")
    with pytest.raises(OpscopeError, match=r"a\.wav: it is not a recording"):
        frames(str(tmp_path / "a.wav"))


@pytest.mark.parametrize(
    ("sample", "rate", "message"),
    [
        (0, 2_000_000_011, "over 1,000,000 Hz"),
        (0, 1, "1 Hz, which is too low"),
        (np.nan, 8000, "sample 1 is nan"),
        (-3e38, 8000, r"sample 1 is -3e\+38"),
    ],
)
def test_a_rate_or_sample_that_no_recording_has_is_refused(tmp_path, sample, rate, message):
    soundfile.write(tmp_path / "a.wav", np.float32([0, sample, 0]), rate, "FLOAT")
    with pytest.raises(OpscopeError, match=message):
        frames(str(tmp_path / "a.wav"), {"rate": 16000})
