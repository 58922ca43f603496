"""vit.onnx: the module in samples/vit.py, trained on the drawn shapes and exported with its source lines."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch.nn import functional

from samples import FOLDER
from samples.make import shape_images
from samples.vit import VisionTransformer

STEPS, BATCH = 2000, 32
SCOPES, STACK_TRACE = "pkg.torch.onnx.name_scopes", "pkg.torch.onnx.stack_trace"


def trained() -> VisionTransformer:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    module = VisionTransformer()
    optimiser = torch.optim.AdamW(module.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.004, total_steps=STEPS)
    for step in range(STEPS):
        images, labels = map(torch.from_numpy, shape_images.labelled(BATCH, seed=step))
        optimiser.zero_grad()
        functional.cross_entropy(module(images), labels, label_smoothing=0.02).backward()
        optimiser.step()
        schedule.step()
    images, labels = map(torch.from_numpy, shape_images.labelled(1000, seed=STEPS))
    with torch.no_grad():
        print(f"vit.onnx gets {int((module(images).argmax(1) == labels).sum())} of {len(labels)} unseen images right")
    return module.eval()


def strip_metadata(model: onnx.ModelProto) -> None:
    """Keep each op's modules and its frames in vit.py. The rest holds this machine's paths, and most of the bytes."""
    graph = model.graph
    for node in graph.node:
        stored = {entry.key: entry.value for entry in node.metadata_props}
        frames = re.findall(r'File "([^"]+)", (line \d+, in \w+)', stored.get(STACK_TRACE, ""))
        trace = "\n".join(f'File "vit.py", {place}' for file, place in frames if Path(file) == FOLDER / "vit.py")
        del node.metadata_props[:]
        for key, value in {SCOPES: stored.get(SCOPES), STACK_TRACE: trace}.items():
            if value:
                node.metadata_props.add(key=key, value=value)
    parts: list[Any] = [model, graph, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        del part.metadata_props[:]
    del graph.value_info[:]


def main() -> None:
    image = shape_images.as_input(shape_images.example())
    arguments = (torch.from_numpy(image),)
    model = torch.onnx.export(trained(), arguments, output_names=["logits"], dynamo=True, verbose=False).model_proto
    strip_metadata(model)
    onnx.helper.set_model_props(model, {"classes": ", ".join(shape_images.CLASSES), "input": "RGB, pixel/255"})
    onnx.save(model, FOLDER / "vit.onnx")
    np.savez_compressed(FOLDER / "vit.input.npz", image=image)
    (FOLDER / "shapes.labels.txt").write_text("".join(f"{name}\n" for name in shape_images.CLASSES))


if __name__ == "__main__":
    main()
