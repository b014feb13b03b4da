"""What the background work leaves for requests to read."""

from collections.abc import Callable
from dataclasses import dataclass, field

from firstdone.cache.demand import Plans


@dataclass
class Board:
    """The latest plan, and how far it and the snapshot can be relied on."""

    plans: Plans = field(default_factory=dict)
    # Until the snapshot is whole, the extender has no opinion.
    synced: bool = False
    # False while a watch is failing.
    is_fresh: Callable[[], bool] = lambda: True
    can_plan: bool = True

    @property
    def may_hold(self) -> bool:
        return self.can_plan and self.is_fresh()
