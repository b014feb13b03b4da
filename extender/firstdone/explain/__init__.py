"""One pod's answer, and the queue's."""
