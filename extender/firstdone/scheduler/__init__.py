"""The engine. `plan` books the pending pods, `decide` answers for one, and `play` runs both on virtual time.

It reads a `Snapshot` and nothing of Kubernetes, and the time is passed in, so every command runs this code.
"""
