"""Real tqdm on a virtual clock, and a container's log as containerd cuts it into records."""

from unittest import mock

import tqdm

PIECE, READ = 16_384, 4096


class Container:
    """Its stderr. `after` is called each time that the clock moves."""

    encoding = "utf-8"

    def __init__(self, now, after=lambda: None):
        self.now, self.after = now, after
        self.records, self._held = [], b""

    def write(self, text):
        *lines, self._held = (self._held + text.encode()).split(b"\n")
        self.records += [line + b"\n" for line in lines]
        while len(self._held) >= PIECE + READ:
            self.records.append(self._held[:PIECE])
            self._held = self._held[PIECE:]

    def flush(self):
        pass

    def log(self, lines=200, limit=None):
        return b"".join(self.records[-lines:] if lines else self.records)[:limit]

    def sleep(self, seconds):
        self.now += seconds
        self.after()

    def bar(self, total, **options):
        with (
            mock.patch("tqdm.std.time", lambda: self.now),
            mock.patch.object(tqdm.tqdm, "monitor_interval", 0),
        ):
            return tqdm.tqdm(total=total, file=self, miniters=1, **options)

    def steps(self, bar, count, seconds):
        for _ in range(count):
            self.sleep(seconds)
            bar.update()

    def run(self, total, seconds, **options):
        with self.bar(total, **options) as bar:
            self.steps(bar, total, seconds)
