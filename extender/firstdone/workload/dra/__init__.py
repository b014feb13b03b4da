"""Dynamic Resource Allocation: GPUs that drivers list in ResourceSlices, and that pods ask for by claims.

`schema` has the objects as the API spells them. `devices` and `claims` are what is kept of them, and `cel`
follows the selectors that join the two.
"""
