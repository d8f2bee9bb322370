#!/usr/bin/env python3
"""Train the digit classifier and compile it for BM1684X and CV181x.

Run it where the vendor's compiler (tpu-mlir 1.30.2), PyTorch and scikit-learn are installed.
It rewrites the two models, the sample and the labels beside this script.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

HERE = Path(__file__).resolve().parent
MODELS = {"bm1684x": "digits.bmodel", "cv181x": "digits.cvimodel"}
INT8 = "--quantize INT8 --calibration_table table"
LABELS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
SAMPLES = 64  # for calibration


def train(images: np.ndarray, digits: np.ndarray) -> nn.Module:
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 16, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(16 * 4 * 4, 10),
    )
    optimiser = torch.optim.Adam(net.parameters(), lr=0.01)
    x, y = torch.from_numpy(images), torch.from_numpy(digits)
    for _ in range(15):
        for batch in torch.randperm(len(x)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(net(x[batch]), y[batch]).backward()
            optimiser.step()
    return net.eval()


def compile_for_chips(net: nn.Module, images: np.ndarray, folder: Path) -> None:
    def tool(command: str) -> None:
        subprocess.run(command.split(), cwd=folder, check=True)

    example = torch.from_numpy(images[:1])
    torch.onnx.export(net, example, folder / "digits.onnx", input_names=["image"], output_names=["scores"])
    (folder / "samples").mkdir()
    for index in range(SAMPLES):
        np.savez(folder / "samples" / f"{index}.npz", image=images[index : index + 1])

    tool("model_transform --model_name digits --model_def digits.onnx --mlir digits.mlir")
    tool(f"run_calibration digits.mlir --dataset samples --input_num {SAMPLES} --tune_num 0 -o table")
    for chip, name in MODELS.items():
        tool(f"model_deploy --mlir digits.mlir --processor {chip} {INT8} --model {name}")
    # The compiler embeds its 5 MB closed firmware, which a simulator never needs.
    tool("model_tool --kernel_remove digits.bmodel")
    for name in MODELS.values():
        (HERE / name).write_bytes((folder / name).read_bytes())


def main() -> None:
    data = load_digits()
    images = (data.images / 16).astype(np.float32)[:, np.newaxis]
    train_images, test_images, train_digits, test_digits = train_test_split(
        images, data.target, random_state=0
    )
    net = train(train_images, train_digits)
    guesses = net(torch.from_numpy(test_images)).argmax(dim=1).numpy()
    with tempfile.TemporaryDirectory() as folder:
        compile_for_chips(net, train_images, Path(folder))
    sample = np.flatnonzero(test_digits == 7)[0]
    np.savez(HERE / "sample.npz", image=test_images[sample : sample + 1])
    (HERE / "labels.txt").write_text("\n".join(LABELS) + "\n")
    print(f"Float accuracy on held-out images: {(guesses == test_digits).mean():.1%}")


if __name__ == "__main__":
    main()
