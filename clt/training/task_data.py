"""What one task brings: images to learn from, to test on and to calibrate with."""

from dataclasses import dataclass

from clt.data.dataset import Labelled
from clt.evaluation.metrics import Basis
from clt.store.records import Delivery


@dataclass(frozen=True, kw_only=True)
class TaskData:
    names: list[str]
    """Every class so far, in the order of learning."""
    class_ids: list[int]
    new: range
    """The rows that the task adds to the head. The images' labels are rows too."""
    train: Labelled
    test: Labelled
    calibration: Labelled
    basis: Basis
    next_domain: Labelled | None = None
    """The test images of the next task, if that is a domain with the same classes."""
    delivery: Delivery | None = None
    """Set if the images do not come from the recipe's data. The run then keeps the test images."""
    record: bytes | None = None
    """A delivery's part of the run's image record."""
