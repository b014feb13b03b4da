"""What the extender has seen of a pending pod, that no object records."""

import math
from dataclasses import dataclass, field


@dataclass(slots=True)
class WaitState:
    """The facts about a pod's wait that outlast each try, and that decide how it may be held."""

    # When it last reached filter. If it ever has, this extender places it, whatever scheduler it names.
    came: float = -math.inf
    first_held: float | None = None
    # When its `max-wait` was to end, as of its latest hold. `auto` may have moved since.
    held_until: float = math.inf
    # Seconds spent waiting while a GPU that it could use stood idle.
    idled: float = 0.0
    # Nodes that had room for it and that kube-scheduler did not offer, for a reason that cannot be seen.
    unoffered: set[str] = field(default_factory=set)
    # It has left a free GPU untouched for so long that it is not expected to take any.
    stuck: bool = False


NO_HISTORY = WaitState()
