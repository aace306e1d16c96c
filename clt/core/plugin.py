"""The base class of plugins."""

from typing import ClassVar

import pluggy

from clt.recipe.schema import Settings

hookimpl = pluggy.HookimplMarker("clt")


class Plugin(Settings):
    """Fields are the plugin's options, and methods marked `@hookimpl` are its hooks.

    A plugin is immutable. What it learns goes in the learner or in `learner.state`, which are
    checkpointed, so that a resumed run is the same as an undisturbed one.
    """

    roles: ClassVar[tuple[str, ...]] = ()
    """What only one plugin of a recipe may do, such as choosing the "head"."""
    replaces: ClassVar[tuple[str, ...]] = ()
    """One-provider hooks that this plugin takes over from any other, and is not refused for."""
    min_exemplars: ClassVar[int] = 0
    """A recipe that keeps fewer exemplars of a class is refused before training."""
    first_task_options: ClassVar[tuple[str, ...] | None] = None
    """Lets runs with other plugins share task 0: the options on which its training depends, perhaps none.

    Declare it only if task 0's main phase leaves nothing but weights, and they are final when it ends.
    """
    per_class: ClassVar[tuple[str, ...]] = ()
    """The names in `learner.state` whose tensors have a row for each class. A name may hold a *."""
    not_online: ClassVar[str] = ""
    """Why it cannot learn from a single pass, if it cannot. An online recipe is then refused."""
    not_in_domains: ClassVar[str] = ""
    """Why it cannot learn from tasks that bring no new classes, if it cannot."""
    capturable: ClassVar[bool | None] = None
    """True promises that only tensors on the device vary between steps, so a CUDA graph may replay them."""
