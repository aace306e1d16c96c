"""Passes numbers to the logs that plugins keep."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

from clt.core.hookspecs import Log
from clt.method.method import Method
from clt.runtime import distributed
from clt.store.run_folder import RunFolder


class RunLog:
    def __init__(self, method: Method, folder: RunFolder) -> None:
        self.plugins = method.plugins
        self.arguments = {"folder": folder.path, "settings": method.recipe.model_dump(mode="json")}
        self.logs: list[Log] = []

    @contextmanager
    def opened(self) -> Iterator[None]:
        with ExitStack() as stack:
            if distributed.rank() == 0:
                self.logs = list(map(stack.enter_context, self.plugins.call("open_log", **self.arguments)))
            yield

    def __call__(self, axis: Literal["epoch", "task"], position: int, values: Mapping[str, Any]) -> None:
        for log in self.logs:
            log(axis, position, {name: value for name, value in values.items() if isinstance(value, float)})
