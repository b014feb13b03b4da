"""The parts of a pod's run time.

Each is a function from an `Inputs` to seconds on every node, or None if the pod has no such part. `formula`
lists them.
"""
