"""Live logs of each epoch's losses and each task's metrics."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

from clt.api import Log, Plugin, UserError, hookimpl


class TensorBoard(Plugin):
    """TensorBoard: writes losses and metrics into the run's folder, under tensorboard/."""

    first_task_options = ()

    @hookimpl
    def open_log(self, folder: Path) -> AbstractContextManager[Log]:
        _require("tensorboard")
        return self._log(folder)

    @contextmanager
    def _log(self, folder: Path) -> Iterator[Log]:
        from torch.utils.tensorboard import SummaryWriter

        def log(axis: str, position: int, values: Mapping[str, float]) -> None:
            for name, value in values.items():
                writer.add_scalar(f"{axis}/{name}", value, position)

        with SummaryWriter(folder / "tensorboard", flush_secs=10) as writer:
            yield log


class WandB(Plugin):
    """Weights & Biases: sends the recipe, losses and metrics to your account. No image or weight is sent."""

    first_task_options = ()

    project: str = "clt"
    """The project that the run joins."""
    mode: Literal["online", "offline"] | None = None
    """By default, as WANDB_MODE or your wandb settings say. An offline log is sent by `wandb sync`."""

    @hookimpl
    def open_log(self, folder: Path, settings: dict[str, Any]) -> AbstractContextManager[Log]:
        _require("wandb")
        return self._log(folder, settings)

    @contextmanager
    def _log(self, folder: Path, settings: dict[str, Any]) -> Iterator[Log]:
        import wandb

        def log(axis: str, position: int, values: Mapping[str, float]) -> None:
            run.log({axis: position} | {f"{axis}/{name}": value for name, value in values.items()})

        if not (marker := folder / "wandb-id").exists():  # a resumed run continues its log
            marker.write_text(uuid4().hex)
        identity = marker.read_text()
        name = f"{folder.parent.name}/{folder.name}"
        try:
            run = wandb.init(
                project=self.project,
                dir=folder,
                id=identity,
                name=name,
                config=settings,
                mode=self.mode,
                resume="allow",
            )
        except wandb.Error as error:
            raise UserError(
                f"wandb could not start: {error}\nTo log without it, set plugins.wandb.mode to offline."
            ) from None
        try:
            for axis in ("epoch", "task"):
                run.define_metric(f"{axis}/*", step_metric=axis)
            yield log
        except BaseException:
            run.finish(exit_code=1)  # `with run` would print a traceback
            raise
        run.finish()


def _require(package: str) -> None:
    if not find_spec(package):
        raise UserError(f"This log needs the `{package}` extra: pip install {package}")
