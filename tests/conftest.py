import os

from hypothesis import settings

# readline leaves it to each worker, and it makes the commands wrap what they write to a pipe.
os.environ.pop("COLUMNS", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
