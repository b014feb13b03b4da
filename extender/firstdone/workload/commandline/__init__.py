"""What a pod's command line gives away, so that users need not repeat it in annotations.

`shell` works out which commands run, `inference` finds the engine among them, and `settings` reads its
arguments by the engine's table in `flags`.
Nothing is ever executed.
"""
