"""The file of `--jobs`: a job list, or Kubernetes objects with pods or the history among them."""

import json
import re
import sys
from contextlib import nullcontext
from pathlib import Path

from firstdone.cluster import files
from firstdone.cluster.contents import Objects, objects_in
from firstdone.kube.quantities import BadValueError
from firstdone.simulate import sheet
from firstdone.simulate.joblist import read_jobs
from firstdone.simulate.submission import Submission

_OBJECTS = re.compile(r'\A\s*(\[\s*)?\{\s*"|^[- ]*"?(apiVersion|kind|items|metadata)"?:', re.MULTILINE)
_SNIFFED = 2**16


def read_source(path: Path) -> Objects | tuple[list[Submission], list[str]]:
    """Objects, or else jobs and warnings. Told apart by content, and read once: it may be a pipe."""
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            data = file.read(sheet.LARGEST_FILE + 1)
            if not _OBJECTS.search(data[:_SNIFFED].decode(json.detect_encoding(data), errors="ignore")):
                return read_jobs(path, data)
            if str(path) == "-" or not path.is_file():
                return objects_in(files.each_document(path, data + file.read()))
    except OSError as error:
        raise BadValueError(f"{path}: cannot read it: {error.strerror}") from None
    return objects_in(files.each_document(path))
