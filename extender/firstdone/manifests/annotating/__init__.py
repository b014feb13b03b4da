"""The parts of `firstdone annotate`, the only command that calls a hub.

`proposal` decides what a pod template should gain, from what `lookup` finds on a disk or a `hub`. `manifest`
holds the file, and `splice` changes its text.
"""
