"""Reads from and writes to a cluster, or a file that stands for one.

Watches keep the cache current, and writes go through a thread of their own, so no request waits for either.
"""
