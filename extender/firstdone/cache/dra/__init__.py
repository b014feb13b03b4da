"""Makes GPUs that are claimed through DRA look like a device plugin's, so that one planner serves both.

The `inventory` knows each node's devices, and who has them. `asks` turns a pod's claims into a number of
GPUs, and `holdings` books them by claim, since pods can share one.
"""
