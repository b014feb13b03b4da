"""Made-up machines: the answers of the NVML double, and a /sys and /proc to match, for AMD's cards too."""

import functools
import hashlib
import itertools
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pynvml

GIB = 2**30
LOST = f"error {pynvml.NVML_ERROR_GPU_IS_LOST}"
_TRANSFERS = {1: "2.5", 2: "5.0", 3: "8.0", 4: "16.0", 5: "32.0"}


@dataclass
class Gpu:
    """Links are (generation, width). None stands for a call that is not supported."""

    name: str | None = "NVIDIA GeForce RTX 4090"
    bus: int = 0x0A
    memory: int | None = 24 * GIB
    used: int = 0
    processes: int | None = 0
    capability: tuple | None = (8, 9)
    idle: tuple | None = (1, 16)
    loaded: tuple | None = (4, 16)
    card: tuple | None = (4, 16)
    slot: tuple | None = (4, 16)
    # The link above each switch, nearest first.
    hops: tuple = ()
    p2p: int | None = pynvml.NVML_P2P_STATUS_CHIPSET_NOT_SUPPORTED
    ancestor: int | None = pynvml.NVML_TOPOLOGY_MULTIPLE
    # The bus number at the far end of each link, or "switch", or "hidden".
    nvlinks: tuple = ()
    answers: dict = field(default_factory=dict)

    @property
    def uuid(self):
        return f"GPU-{self.bus:08x}"


def rtx3090(bus, **changes):
    return Gpu(name="NVIDIA GeForce RTX 3090", bus=bus, capability=(8, 6), **changes)


def mining_card(bus, slot_width):
    """It claims sixteen lanes, and uses four."""
    links = {"idle": (2, 4), "loaded": (2, 4), "card": (2, 16), "slot": (3, slot_width)}
    return Gpu(name="NVIDIA CMP 170HX", bus=bus, memory=64 * GIB, capability=(8, 0), **links)


@dataclass
class AmdGpu:
    name: str | None = "AMD Instinct MI300X OAM"
    bus: int = 0x0C
    memory: int = 192 * GIB
    used: int = 290 * 2**20
    # The bytes of each process that KFD lists.
    processes: tuple = ()
    partitions: int = 1
    simds: int = 1216
    # Of the host's RAM: what KFD offers an APU, and what is used of it.
    pool: int | None = None
    pool_used: int = 0
    hive: int = 0
    # The KFD nodes that it reaches over PCIe. The CPU is node 0.
    peers: tuple = ()
    card: tuple = (5, 16)
    slot: tuple = (5, 16)
    hops: tuple = ()


class Machine:
    def __init__(self, root):
        self.root = root
        self.answers = root / "nvml"
        self.write("proc/meminfo", "MemTotal: 67108864 kB\nMemFree: 50000000 kB\nMemAvailable: 60000000 kB")
        self.install()

    @property
    def environment(self):
        return {"NVML_DOUBLE": str(self.answers), "LD_LIBRARY_PATH": str(nvml_double().parent)}

    def write(self, name, value):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # In one step, since a probe may be reading.
        path.with_name(".new").write_text(str(value))
        path.with_name(".new").replace(path)

    def answer(self, key, value):
        self.write(f"nvml/{key}", value)

    def install(self, *gpus, vendor="GenuineIntel"):
        for folder in (self.answers, self.root / "sys"):
            shutil.rmtree(folder, ignore_errors=True)
        self.write("proc/cpuinfo", f"vendor_id\t: {vendor}\nmodel name\t: Test CPU")
        self.answer("count", len(gpus))
        self.answer("driver", "580.95.05")
        for index, gpu in enumerate(gpus):
            for key, value in (_answers(gpu) | gpu.answers).items():
                if value is not None:
                    self.answer(f"{index}/{key}", value)
            if gpu.slot:
                self._plug_in(gpu)

    def install_amd(self, *gpus):
        self.install()
        kfd, nodes = Path("sys/class/kfd/kfd"), itertools.count(1)
        self.write("dev/kfd", "")
        self.write(kfd / "topology/nodes/0/properties", "cpu_cores_count 64\nsimd_count 0\n")
        for gpu in gpus:
            card = self._plug_in(gpu, own_switch=True)
            files = {"mem_info_vram_total": gpu.memory, "mem_info_vram_used": gpu.used}
            files["mem_info_gtt_used"] = gpu.pool_used
            files |= {"device": "0x744c", "revision": "0xc8", "product_name": gpu.name}
            files["current_compute_partition"] = "CPX" if gpu.partitions > 1 else "SPX"
            for name, value in files.items():
                if value is not None:
                    self.write(card / name, f"{value}\n")
            for pid, size in enumerate(gpu.processes, 4000):
                self.write(kfd / f"proc/{pid}/vram_{gpu.bus}0", f"{size}\n")
            for partition, number in zip(range(gpu.partitions), nodes, strict=False):
                node = kfd / f"topology/nodes/{number}"
                properties = {"simd_count": gpu.simds, "location_id": gpu.bus << 8 | partition, "domain": 0}
                properties |= {"drm_render_minor": 127 + number, "hive_id": gpu.hive}
                self.write(
                    node / "properties", "".join(f"{key} {each}\n" for key, each in properties.items())
                )
                pool = (gpu.pool or gpu.memory) // gpu.partitions
                self.write(node / "mem_banks/0/properties", f"heap_type 1\nsize_in_bytes {pool}\n")
                self.write(node / "gpu_id", f"{gpu.bus}{partition}\n")
                self.write(f"dev/dri/renderD{127 + number}", "")
                for link, peer in enumerate(gpu.peers):
                    self.write(node / f"p2p_links/{link}/properties", f"type 2\nnode_to {peer}\n")

    def _plug_in(self, gpu, own_switch=False):
        ports = [link for hop in reversed(gpu.hops) for link in (hop, hop)] + [gpu.slot]
        outside = len(ports)
        ports += [gpu.card, gpu.card] if own_switch else []
        path = Path("sys/devices/pci0000:00")
        addresses = [f"0000:{0xE0 + depth:02x}:{gpu.bus % 32:02x}.0" for depth in range(len(ports))]
        addresses.append(f"0000:{gpu.bus:02x}:00.0")
        for depth, (address, link) in enumerate(zip(addresses, [*ports, gpu.card], strict=True)):
            path /= address
            self.write(path / "vendor", "0x1002\n" if own_switch and depth >= outside else "0x1022\n")
            running = tuple(map(min, gpu.card, gpu.slot)) if depth == outside else link
            for which, (generation, width) in (("max", link), ("current", running)):
                self.write(path / f"{which}_link_speed", f"{_TRANSFERS[generation]} GT/s PCIe\n")
                self.write(path / f"{which}_link_width", f"{width}\n")
        listing = self.root / "sys/bus/pci/devices"
        listing.mkdir(parents=True, exist_ok=True)
        (listing / path.name).symlink_to(self.root / path)
        return path


def _answers(gpu):
    answers = {
        "uuid": gpu.uuid,
        "name": gpu.name,
        "bus_id": f"00000000:{gpu.bus:02X}:00.0",
        "memory": gpu.memory and f"{gpu.memory} {gpu.used}",
        "processes": gpu.processes,
        "p2p": gpu.p2p,
        "ancestor": gpu.ancestor,
    }
    answers["major"], answers["minor"] = gpu.capability or (None, None)
    for state in ("idle", "loaded", "card"):
        answers[f"{state}_generation"], answers[f"{state}_width"] = getattr(gpu, state) or (None, None)
    for link, end in enumerate(gpu.nvlinks):
        answers[f"nvlink.{link}"] = 1
        if end == "hidden":
            answers[f"nvlink_end.{link}"] = "FFFFFFFF:FFFF:FF.F"
        else:
            answers[f"nvlink_type.{link}"] = pynvml.NVML_NVLINK_DEVICE_TYPE_SWITCH if end == "switch" else 0
            answers[f"nvlink_end.{link}"] = f"00000000:{0xC1 if end == 'switch' else end:02X}:00.0"
    return answers


@functools.cache
def nvml_double():
    source = Path(__file__).with_name("nvml_double.c")
    digest = hashlib.sha256(source.read_bytes()).hexdigest()[:12]
    library = Path(__file__).with_name("__pycache__") / digest / "libnvidia-ml.so.1"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            built = Path(folder, library.name)
            flags = ["-shared", "-fPIC", f"-Wl,-soname,{library.name}"]
            subprocess.run([_compiler(), *flags, "-o", built, source], check=True)
            built.replace(library)
    return library


def _compiler():
    if found := shutil.which("cc"):
        return found
    from firstdone.demo.programs import fetch

    return fetch("gcc") / "gcc"
