"""When each GPU pod will start and finish, and why any GPU stands idle meanwhile.

`outlook` reads a snapshot and has the planner's rollout play it out. `turns` and `idle` put that into words,
for `firstdone queue`, `explain` and the metrics alike.
"""
