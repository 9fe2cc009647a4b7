"""Fits a picture with the fused trainer, on NumPy arrays. Needs Pillow.

python fit_image.py PICTURE RENDER.png [--device cpu]
"""

import argparse

import numpy as np
from PIL import Image

import kiln

CONFIG = {
    "encoding": {"otype": "HashGrid", "log2_hashmap_size": 15, "per_level_scale": 1.5},
    "network": {"n_neurons": 64, "n_hidden_layers": 2},
    "loss": {"otype": "L2"},
    "optimizer": {"otype": "Adam", "learning_rate": 0.01, "beta2": 0.99, "epsilon": 1e-15},
}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("picture")
    parser.add_argument("render")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--batch", type=int, default=2**16)
    options = parser.parse_args()

    picture = np.asarray(Image.open(options.picture).convert("RGB"), np.float32) / 255
    height, width, _ = picture.shape
    columns, rows = np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height)
    points = np.stack([columns, rows], axis=-1).reshape(-1, 2).astype(np.float32)
    colours = picture.reshape(-1, 3)

    model = kiln.Model(kiln.Config(CONFIG, n_input_dims=2, n_output_dims=3), device=options.device)
    trainer = kiln.Trainer(model)
    random = np.random.default_rng(0)
    for _ in range(options.steps):
        batch = random.integers(len(points), size=options.batch)
        trainer.step(points[batch], colours[batch])

    fitted = model.infer(points).clip(0, 1)
    Image.fromarray((fitted * 255).round().astype(np.uint8).reshape(picture.shape)).save(options.render)
    print(f"PSNR {-10 * np.log10(np.mean((fitted - colours) ** 2)):.1f} dB")


if __name__ == "__main__":
    main()
