"""What became of the pods of a period, and what firstdone gained or lost on them.

It reads the extender's history and the pods that the cluster still has, and replays them with `simulate`.
"""
