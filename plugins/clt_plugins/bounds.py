"""The lower and the upper bound that a method is read against."""

from clt.api import Plugin, hookimpl

EVERYTHING = 2**31 - 1


class Finetune(Plugin):
    """Fine-tuning, the lower bound: keeps no exemplars, whatever the recipe's memory."""

    first_task_options = ()

    @hookimpl
    def exemplar_quota(self) -> int:
        return 0


class Joint(Plugin):
    """Joint training, the upper bound: keeps every training image, whatever the recipe's memory."""

    first_task_options = ()

    @hookimpl
    def exemplar_quota(self) -> int:
        return EVERYTHING
