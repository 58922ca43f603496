import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import samples
from inspector.cli import opscope
from runtime.errors import UsageError

SAMPLES = Path(samples.__file__).parent


def plan(name, *options):
    return CliRunner().invoke(opscope, ["plan", str(SAMPLES / name), *options], catch_exceptions=False).stdout


def test_json_names_the_tensors_that_its_commands_use():
    data = json.loads(plan("shapes.mnn", "--json", "--pack", "8", "--threads", "2"))
    tensors = {tensor["name"]: tensor for tensor in data["tensors"]}
    assert (data["pack"], data["threads"], tensors["image"]["usage"]) == (8, 2, "INPUT")
    slots = [name for command in data["commands"] for name in command["inputs"]]
    assert all(slots.count(name) == each["use_count"] for name, each in tensors.items() if each["usage"] == "NORMAL")
    assert data["commands"][0]["raster"]["convert"] == {"type": 1, "batch": 1, "channel": 3, "area": 48 * 48}


def test_a_raster_is_found_by_its_tensor_or_by_its_name_in_a_profile():
    text = plan("shapes.mnn", "--raster", "shuffled1")
    assert all(part in text for part in ("Regions before fusion", "Regions after fusion", "not a multiple of 4"))
    name = json.loads(plan("shapes.mnn", "--raster", "shuffled1", "--json"))["name"]
    assert plan("shapes.mnn", "--raster", name) == text


@pytest.mark.parametrize("name", ["shapes.mnn", "shapes.onnx"])
@pytest.mark.parametrize(("option", "words"), [("--moves", "Worst first"), ("--memory", "Held at the peak")])
def test_each_view_has_a_text_and_a_json_form(name, option, words):
    assert words in plan(name, option)
    assert "text" not in json.loads(plan(name, option, "--json"))


@pytest.mark.parametrize(
    ("options", "words"), [(["--moves", "--memory"], "Choose one"), (["--raster", "pooled"], "has no raster")]
)
def test_bad_usage_gets_a_sentence(options, words):
    with pytest.raises(UsageError, match=words):
        plan("shapes.mnn", *options)
