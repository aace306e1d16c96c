"""What a practitioner would write with timm and scikit-learn. Prints each head's accuracy.

python -m benchmarks.rivals.script TRAIN TEST ridge [logistic]
"""

import json
import sys
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegressionCV, RidgeClassifierCV
from timm.data import create_transform, resolve_model_data_config

BATCH = 16
HEADS = {
    "ridge": lambda: RidgeClassifierCV(alphas=np.logspace(-3, 2, 11)),
    "logistic": lambda: LogisticRegressionCV(max_iter=1000, cv=3, scoring="accuracy"),
}


@torch.inference_mode()
def main(train: str, test: str, *heads: str) -> None:
    model = timm.create_model("vit_small_patch16_224.augreg_in21k", pretrained=True, num_classes=0).eval()
    transform = create_transform(**resolve_model_data_config(model))

    def embed(root: str) -> tuple[np.ndarray, list[str]]:
        files, features = sorted(Path(root).rglob("*.jpg")), []
        for at in range(0, len(files), BATCH):
            images = [transform(Image.open(file).convert("RGB")) for file in files[at : at + BATCH]]
            features.append(torch.nn.functional.normalize(model(torch.stack(images))))
        return torch.cat(features).numpy(), [file.parent.name for file in files]

    learned, asked = embed(train), embed(test)
    sys.stdout.write(
        json.dumps({head: 100 * HEADS[head]().fit(*learned).score(*asked) for head in heads}) + "\n"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
