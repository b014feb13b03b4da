"""Selectors as people write them, and the cards that they select. The real scheduler is asked too."""

from tests.claims import ATTRIBUTES as GPU

MEMORY = 'device.capacity["gpu.nvidia.com"].memory'
SELECTORS = {
    f"{GPU}.productName == 'Tesla T4'": ["t4"],
    f"{GPU}['productName'] != 'Tesla T4'  // the fast ones\n  && device.driver == \"gpu.nvidia.com\"": [
        "h100"
    ],
    f"{GPU}.productName.lowerAscii().matches('^.*h100.*$')": ["h100"],
    f"{GPU}.productName.matches('(?i)(t4|a100)')": ["t4"],
    f"{GPU}.productName in ['Tesla T4', 'a && b!']": ["t4"],
    f"!{GPU}.productName.contains('H100') == true": ["t4"],
    f"{GPU}.productName.startsWith('Tesla') || {MEMORY}.isGreaterThan(quantity('40Gi'))": ["t4", "h100"],
    f"{MEMORY}.compareTo(quantity('80Gi')) >= 0": ["h100"],
    f"{MEMORY}.compareTo(quantity('20G')) == -1": ["t4"],
    f"{GPU}.cudaComputeCapability.compareTo(semver('8.0.0')) >= 0": ["h100"],
    f"!has({GPU}.profile) && {GPU}.cudaComputeCapability.major() == 7": ["t4"],
    f"cel.bind(gpu, {GPU}, gpu.type == 'gpu' && gpu.productName.endsWith('T4'))": ["t4"],
    f"{GPU}.?profile.orValue('whole') == 'whole' && {GPU}.cudaComputeCapability.minor() == 0": ["h100"],
    f"'profile' in {GPU} ? false : {GPU}.cudaComputeCapability.isLessThan(semver('8.0.0'))": ["t4"],
    f"!has(device.attributes['gpu.amd.com'].type) && {GPU}.productName != 'A100-PCIE-40GB'": ["t4", "h100"],
}
