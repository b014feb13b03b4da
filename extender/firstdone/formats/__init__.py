"""What firstdone stores in a cluster: a node's profile and models, a pod's estimate, the learned speeds.

Each carries a version, and what one release stored must open in every later one.
"""
