"""Well-known models whose names leave out their size, or give a misleading one."""

import re
from typing import NamedTuple


class Family(NamedTuple):
    """The parameters of the models whose names match one pattern."""

    # None where the name always has the count.
    billions: float | None
    # For a mixture of experts.
    active_billions: float | None = None
    # The precision in which it is published, if that is not 16 bits.
    bits: float | None = None
    # The count in its name is not its total, or leaves its experts out.
    misnamed: bool = False


# The first that matches. `-` stands for any punctuation, or none.
_FAMILIES = {
    "gpt-oss(-safeguard)?-120b": Family(117, 5.1, bits=4.25, misnamed=True),
    "gpt-oss(-safeguard)?-20b": Family(21, 3.6, bits=4.25, misnamed=True),
    "llama-4-(scout|16x17b)": Family(109, 17, misnamed=True),
    "llama-4-(maverick|128x17b)": Family(400, 17, misnamed=True),
    "olmoe-1b-7b": Family(6.9, 1.3, misnamed=True),
    "gemma-(3n|4)-e2b": Family(5.2),
    "gemma-(3n|4)-e4b": Family(7.9),
    "deepseek-(coder-)?v2-lite": Family(15.7, 2.4),
    "deepseek-(coder-)?v2": Family(236, 21),
    "deepseek-(v3|r1)(?!.*(distill|qwen|llama))": Family(671, 37, bits=8),
    "kimi-k2-(thinking|5|6)": Family(1026, 32, bits=4.5),
    "kimi-k2": Family(1026, 32, bits=8),
    "minimax-m2": Family(229, 10, bits=8),
    "glm-4-(5-air|5v|6v)(?!-flash)": Family(106, 12),
    "glm-4-7-flash": Family(30, 3),
    "glm-4-[567]": Family(355, 32),
    "qwen-3-coder-next": Family(80, 3),
    "qwen-1-5-moe": Family(14.3, 2.7),
    "hunyuan-a13b": Family(80, 13),
    "phi-3-5-moe": Family(42, 6.6),
    "phi-4-multimodal": Family(5.6),
    "phi-(3|3-5|4)-(mini|vision)": Family(3.8),
    "phi-3-small": Family(7.4),
    "phi-(3-medium|4)": Family(14.3),
    "phi-3": Family(3.8),
    "phi-2": Family(2.8),
    "phi-1": Family(1.4),
    "mistral-nemo": Family(12.2),
    "(mistral|devstral|magistral)-small(?!-4)": Family(23.6),
    "mistral-large-3": Family(675, 41, bits=8),
    "mistral-large": Family(123),
    r"ministral-3-\d+b-instruct": Family(None, bits=8),
    "command-r-plus": Family(104),
    "command-r": Family(35),
    "command-a": Family(111),
    "dbrx": Family(132, 36),
}
_PATTERNS = [
    (re.compile(r"(?<![a-z])" + pattern.replace("-", "[-_.:]?") + r"(?![a-z0-9])"), family)
    for pattern, family in _FAMILIES.items()
]

# The tag that Ollama's `latest` stands for.
OLLAMA_DEFAULTS = {
    "codellama": "7b",
    "deepseek-r1": "8b",
    "gemma": "7b",
    "gemma2": "9b",
    "gemma3": "4b",
    "gpt-oss": "20b",
    "granite3.3": "8b",
    "llama2": "7b",
    "llama2-uncensored": "7b",
    "llama3": "8b",
    "llama3.1": "8b",
    "llama3.2": "3b",
    "llama3.2-vision": "11b",
    "llama3.3": "70b",
    "llama4": "scout",
    "llava": "7b",
    "mistral": "7b",
    "mixtral": "8x7b",
    "qwen2": "7b",
    "qwen2.5": "7b",
    "qwen2.5-coder": "7b",
    "qwen3": "8b",
    "qwq": "32b",
    "tinyllama": "1.1b",
}


def family_of(name: str) -> Family | None:
    """`name` is in lower case."""
    return next((family for pattern, family in _PATTERNS if pattern.search(name)), None)
