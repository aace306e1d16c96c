"""Plain NumPy, to check the methods against."""

import numpy as np

TWO_TASKS = "precision=float32", "scenario.classes=5"


def array(tensor):
    return tensor.detach().double().numpy()


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def cross_entropy(logits, batch):
    logs, rows = np.log(softmax(logits)), np.arange(len(logits))
    share = array(batch.own_share)
    return -(share * logs[rows, batch.labels] + (1 - share) * logs[rows, batch.partner_labels]).mean()


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
