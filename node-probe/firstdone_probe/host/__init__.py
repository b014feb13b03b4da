"""What the kernel says about the machine: sysfs, cgroups and the page cache.

Any of its small files may be absent on a given machine. Nothing here knows a maker or needs torch.
"""

from pathlib import Path

ROOT = Path("/")


def read_text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def read_int(path: Path) -> int | None:
    text = read_text(path)
    return int(text) if text.isdigit() else None


def read_fields(path: Path) -> dict[str, str]:
    """A file of `key: value` lines."""
    lines = (line.partition(":") for line in read_text(path).splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}
