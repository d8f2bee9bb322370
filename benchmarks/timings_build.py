"""Compiles the models of timings.tsv that a folder lacks: timings_build.py FOLDER [PATTERN]

It makes the rows that have no `model_source`, from a name such as resnet50-int8-bm1688-batch4-cores2.bmodel.
Weights and calibration are made up, since they hardly change the commands. It needs onnx and TPUC_ROOT.
"""

import csv
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import onnx
import timings_classifiers as classifiers
import timings_detectors as detectors
from timings_graph import Graph
from vendor import vendor_environment

_NAME = re.compile(r"(\w+)-(\w+)-(\w+)(?:-batch(\d+))?(?:-cores(\d+))?\.\w+")


class Recipe(NamedTuple):
    """With `integer_outputs`, an INT8 build for a CV18xx leaves its results unscaled."""

    outputs: object
    shape: tuple = (3, 224, 224)
    activation: str = "Relu"
    integer_outputs: bool = False


_LARGE = (3, 640, 640)
RECIPES = {
    recipe.outputs.__name__: recipe
    for recipe in (
        Recipe(classifiers.bert, (256,)),
        Recipe(classifiers.c3d, (3, 16, 112, 112)),
        Recipe(classifiers.densenet121),
        Recipe(classifiers.efficientnet_lite0, activation="Relu6"),
        Recipe(classifiers.espcn, (3, 85, 85), "Tanh"),
        Recipe(classifiers.extractor, (3, 128, 64)),
        Recipe(classifiers.googlenet),
        Recipe(classifiers.inception_v3, (3, 299, 299)),
        Recipe(classifiers.lprnet, (3, 24, 94)),
        Recipe(classifiers.mobilenet_v1),
        Recipe(classifiers.mobilenet_v2),
        Recipe(classifiers.openpose, (3, 368, 368)),
        Recipe(classifiers.real_esrgan, (3, 480, 640), "PRelu"),
        Recipe(classifiers.resnet18),
        Recipe(classifiers.resnet18_v2),
        Recipe(classifiers.resnet50),
        Recipe(classifiers.resnet50_caffe),
        Recipe(classifiers.resnext50),
        Recipe(classifiers.shufflenet_v2),
        Recipe(classifiers.squeezenet, (3, 227, 227)),
        Recipe(classifiers.vgg16),
        Recipe(detectors.retinaface, _LARGE, "LeakyRelu"),
        Recipe(detectors.yolov3, (3, 608, 608), "LeakyRelu"),
        Recipe(detectors.yolov3_tiny, (3, 416, 416), "LeakyRelu"),
        Recipe(detectors.yolov5s, _LARGE, "SiLU", integer_outputs=True),
        Recipe(detectors.yolov6n, _LARGE, "Relu", integer_outputs=True),
        Recipe(detectors.yolov7, _LARGE, "SiLU"),
        Recipe(detectors.yolov7_tiny, _LARGE, "LeakyRelu", integer_outputs=True),
        Recipe(detectors.yolov8n, _LARGE, "SiLU", integer_outputs=True),
        Recipe(detectors.yolov8s, _LARGE, "SiLU", integer_outputs=True),
        Recipe(detectors.yolov8s_decoded, _LARGE, "SiLU"),
        Recipe(detectors.yolox_s, _LARGE, "SiLU", integer_outputs=True),
    )
}


def _run(work, chip, *command):
    with vendor_environment(chip) as env:
        done = subprocess.run(command, cwd=work, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"{command[0]} failed:", done.stdout[-600:], done.stderr[-600:], sep="\n", flush=True)
    return not done.returncode


def _transform(work, recipe, batch):
    """Writes net.mlir and its calibration table. Returns the layers that an INT8 build keeps in floats."""
    kind = onnx.TensorProto.INT32 if len(recipe.shape) == 1 else onnx.TensorProto.FLOAT
    graph = Graph((batch, *recipe.shape), recipe.activation, kind)
    onnx.save(onnx.shape_inference.infer_shapes(graph.model(recipe.outputs(graph))), work / "net.onnx")
    transform = "model_transform --model_name net --model_def net.onnx --mlir net.mlir"
    if not _run(work, "", *transform.split()):
        sys.exit(1)
    layers, seeded = re.findall(r'loc\("(.+?)"\)', (work / "net.mlir").read_text()), random.Random(0)
    limits = {layer: seeded.uniform(4, 6) for layer in layers}
    (work / "net.table").write_text("".join(f"{name} {top} {-top} {top}\n" for name, top in limits.items()))
    numbered = filter(None, (re.match(r"layer(\d+).*", layer) for layer in layers))
    return [match[0] for match in numbered if int(match[1]) >= graph.first_float_layer]


def _deploy(work, name, float_layers):
    network, mode, chip, _, cores = _NAME.fullmatch(name).groups()
    options = ["--quantize", mode.upper(), "--processor", chip, "--num_core", cores or "1"]
    if mode == "int8":
        # As the publishers' own scripts have it.
        is_small_chip, upscales = name.endswith("cvimodel"), network == "real_esrgan"
        options += ["--calibration_table", "net.table"]
        options += ["--quant_input"] * (is_small_chip or upscales)
        options += ["--quant_output"] * ((is_small_chip and RECIPES[network].integer_outputs) or upscales)
        if float_layers:
            kind = "F32" if chip == "bm1684" else "F16"
            (work / "net.floats").write_text("".join(f"{layer} {kind}\n" for layer in float_layers))
            options += ["--quantize_table", "net.floats"]
    return _run(work, chip, "model_deploy", "--mlir", "net.mlir", *options, "--debug", "--model", name)


def main(folder, pattern=""):
    folder, wanted = Path(folder), defaultdict(set)
    with Path(__file__).with_name("timings.tsv").open(encoding="utf-8") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            name = row["model"]
            if not row["model_source"] and re.search(pattern, name) and not (folder / name).exists():
                network, _, _, batch, _ = _NAME.fullmatch(name).groups()
                wanted[network, int(batch or 1)].add(name)
    folder.mkdir(parents=True, exist_ok=True)
    for (network, batch), names in wanted.items():
        with tempfile.TemporaryDirectory() as scratch:
            work = Path(scratch)
            float_layers = _transform(work, RECIPES[network], batch)
            for name in sorted(names):
                if built := _deploy(work, name, float_layers):
                    shutil.move(work / name, folder / name)
                print(name, "built" if built else "could not be built", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
