"""How large the test file may be."""

import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from firstdone.formats.profile import Device
from firstdone_probe.host.limits import Memory
from firstdone_probe.scratch import DEFAULT_SIZE, Scratch

MIB, GIB = 2**20, 2**30
CPU = Device(id="cpu", kind="cpu", name="CPU")
GPU = Device(id="GPU-1", kind="cuda", name="GPU", memory_bytes=24 * GIB)
AMPLE = Memory(total=64 * GIB, free=60 * GIB, available=60 * GIB, limit=64 * GIB)


class TestSize:
    @pytest.fixture
    def size(self, tmp_path, monkeypatch):
        def choose(device=GPU, *, free_disk=500 * GIB, **memory):
            disk = SimpleNamespace(total=1000 * GIB, free=free_disk)
            monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
            with closing(Scratch(tmp_path, size=DEFAULT_SIZE, memory=AMPLE._replace(**memory))) as scratch:
                return scratch.for_device(device).size

        return choose

    def test_it_is_the_same_wherever_there_is_room(self, size):
        assert size(CPU) == size(GPU) == size(GPU, limit=8 * GIB) == 4 * GIB

    def test_it_shrinks_for_a_small_card(self, size):
        assert size(Device(id="GPU-2", kind="cuda", name="GPU", memory_bytes=4 * GIB)) == 2 * GIB

    def test_it_leaves_room_for_torch_and_the_copy_under_a_memory_limit(self, size):
        assert 128 * MIB < size(CPU, limit=GIB) < 300 * MIB

    def test_it_takes_unused_memory_rather_than_push_models_out_of_the_cache(self, size):
        assert size(free=2.5 * GIB) == GIB
        assert size(free=0) == 256 * MIB

    @pytest.mark.parametrize("threshold", [150 * GIB, 100 * GIB, 50 * GIB])
    def test_it_stays_clear_of_the_kubelets_eviction_thresholds(self, size, threshold):
        assert size(free_disk=threshold + 2 * GIB) == GIB

    @pytest.mark.parametrize(
        ("shortage", "cause"),
        [({"free_disk": 10 * GIB}, "disk is too full"), ({"limit": GIB}, "memory limit")],
    )
    def test_with_no_room_the_cause_is_named(self, size, shortage, cause):
        with pytest.raises(OSError, match=cause):
            size(**shortage)
