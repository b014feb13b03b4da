"""The extender's work between requests: planning, waking held pods, reporting and learning.

`states` says what a pending pod can be, and `queue` moves pods between them. `controller` wires the parts
to a live cluster. `server` tells the queue of each request, and reads the latest plan.
"""
