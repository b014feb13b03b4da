"""Turns a pod's work and the nodes' figures into seconds on every node at once.

`formula` is the place to start. It is pure, with no clock and no cluster: `scheduler` adds the waiting.
"""
