"""Decides where a pod may go now, from a snapshot of the cluster and the pod's estimate.

`choice` is the place to start: filter and `explain` both ask it. It is pure, and the time is passed in.
"""
