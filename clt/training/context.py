"""What the loops inside one task share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from clt.core.task import Task
from clt.data.loader import Loader
from clt.method.method import Method
from clt.method.plugins import Plugins
from clt.models.learner import Learner
from clt.runtime.device import Runtime
from clt.store.checkpoint import Saver, TaskCheckpoint
from clt.store.task_folder import TaskFolder
from clt.training.stream import OnlineStream
from clt.ui.progress import Progress


@dataclass(frozen=True, kw_only=True)
class TaskContext:
    method: Method
    runtime: Runtime
    loader: Loader
    progress: Progress
    task: Task
    head_rows: list[range]
    """The rows that each task so far has added to the head, this one's last."""
    previous: TaskFolder | None
    base: TaskFolder | None
    """Another run's task 0, whose main phase ended where this one's would."""
    checkpoint: TaskCheckpoint
    """Where the task stands. Training starts from there and moves it on."""
    saver: Saver
    log_epoch: Callable[[Mapping[str, float]], None]
    stream: OnlineStream | None = None
    """Set if the task is online."""
    score_midway: Callable[[Learner, Plugins], float | None] | None = None
    """Gives the accuracy on the classes so far."""
