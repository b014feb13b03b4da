"""NVIDIA's GPUs: found and watched through NVML, and measured through CUDA.

A card's id is its UUID, since the two number the cards differently. Only a child imports the rest.
"""

from collections.abc import Collection, Mapping
from pathlib import Path

from firstdone.kube import keys
from firstdone_probe.bench import Backend, Monitor
from firstdone_probe.messages import Survey
from firstdone_probe.vendors import Vendor

# From Volta on, tensor cores need a larger product to reach their rate.
TENSOR_CORE_CAPABILITY = (7, 0)
TENSOR_CORE_SIDE = 8192
# The oldest driver for each major version of CUDA.
OLDEST_DRIVERS = {"11": 450, "12": 525, "13": 580}


class Cuda(Backend):
    """A card, by its place in the child's CUDA_VISIBLE_DEVICES."""

    address = "cuda:{}"

    def __init__(self, index: int) -> None:
        import torch

        if not torch.backends.cuda.is_built() or torch.version.hip:  # type: ignore[no-untyped-call]
            raise RuntimeError(f"torch {torch.__version__} was built without CUDA; install a CUDA build")
        try:
            super().__init__(index)
        except RuntimeError as error:
            # Only after a failure, since NVIDIA's compatibility package lets an older driver serve.
            raise RuntimeError(_mismatch(str(error)) or error) from error
        if torch.cuda.get_device_capability(self.place) >= TENSOR_CORE_CAPABILITY:
            self.matmul_side = TENSOR_CORE_SIDE


def _mismatch(error: str) -> str | None:
    """Why this build of torch cannot drive the card, which CUDA's own error leaves unclear."""
    import torch

    from firstdone_probe.vendors.nvidia.nvml import driver_version

    cuda, driver = str(torch.version.cuda), driver_version()
    needed = OLDEST_DRIVERS.get(cuda.partition(".")[0], 0)
    build = f"torch {torch.__version__} (CUDA {cuda})"
    if driver and int(driver.partition(".")[0]) < needed:
        return (
            f"driver {driver} is too old: {build} needs {needed} or later; "
            "upgrade it, or use a torch built for an older CUDA"
        )
    if "no kernel image" in error:
        return f"{build} has no kernels for this card; use a torch built for another CUDA"
    return None


def survey(root: Path) -> Survey:
    from firstdone_probe.vendors.nvidia.discovery import survey_cards

    return survey_cards(root)


def monitors(ids: Collection[str], root: Path) -> Mapping[str, Monitor]:
    from firstdone_probe.vendors.nvidia.nvml import open_cards

    return {card.uuid: card for card in open_cards()[0] if card.uuid in ids}


VENDOR = Vendor(
    "cuda",
    survey,
    Cuda,
    child_bytes=1536 * 2**20,
    monitors=monitors,
    resource=keys.GPU_RESOURCE,
    environment=lambda ids, root: {"CUDA_VISIBLE_DEVICES": ",".join(ids)},
)
