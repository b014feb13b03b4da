"""What a model's files say of it: which of them an engine loads, their size, and the model's shape.

The probe reads a node's disk with this, and `annotate` a folder or a hub. It reads no weights.
"""
