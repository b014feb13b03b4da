"""Are first estimates true of real generation, training and loading?

    python -m tests.bench.generation [--device cpu] [--models 1b 8b]

Transformers runs models of random weights, so nothing is downloaded. Beside each time stands what `firstdone
explain` predicts with nothing learned, from the card's labels alone and from the probe's figures. It judges
neither.
"""

import argparse
import gc
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from firstdone.formats.inventory import Inventory, StoredModel
from firstdone_probe import updates
from firstdone_probe.prober import Prober, reason_to_skip
from firstdone_probe.publication import node_object, summary
from firstdone_probe.scratch import SMALLEST_SIZE
from firstdone_probe.vendors import vendors

PROMPT_TOKENS, TOKENS, ROUNDS = 512, 64, 3
# Requests at once.
BATCHES = (16, 64)
# The tokens of a sequence, and the sequences of a step.
SEQUENCE, STEP = 1024, 4
# The method, and whether it recomputes.
TRAININGS = (("full", False), ("full", True), ("lora", False), ("lora", True))
# Of the card, for the weights.
MEMORY_SHARE = 0.7
LOAD_BYTES = 2**30
# The probed node lists a model of this name, all of it in RAM.
LISTED = "listed"
EXPLAIN = (sys.executable, "-c", "from firstdone.cli.main import main; main()", "explain")


class Dimensions(NamedTuple):
    """A model of Llama's design, in the words of its configuration."""

    num_hidden_layers: int
    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_key_value_heads: int
    vocab_size: int
    tie_word_embeddings: bool = True


class Seconds(NamedTuple):
    prefill: float
    decode: float


# Those of SmolLM2 and Llama 3, smallest first.
MODELS = {
    "135m": Dimensions(30, 576, 1536, 9, 3, 49152),
    "360m": Dimensions(32, 960, 2560, 15, 5, 49152),
    "1b": Dimensions(16, 2048, 8192, 32, 8, 128256),
    "3b": Dimensions(28, 3072, 8192, 24, 8, 128256),
    "8b": Dimensions(32, 4096, 14336, 32, 8, 128256, tie_word_embeddings=False),
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--models", nargs="+", choices=MODELS, help="default: two that suit the device")
    options = parser.parse_args()
    if options.device == "cpu":
        globals().update(PROMPT_TOKENS=32, TOKENS=4, ROUNDS=1, BATCHES=(4,), SEQUENCE=32, STEP=1)

    profile = probe(options.device)
    [device] = profile.devices
    os.environ.update(vendors()[device.kind].environment([device.id], Prober.root))
    backend = vendors()[device.kind].backend(0)
    listing = Inventory(version=1, models=(StoredModel(name=LISTED, bytes=1, cached=1),))
    nodes = [labelled(device), node_object("probed", profile, listing, cpus=backend.threads, memory=2**40)]
    print(
        f"\n{summary(profile)}\n\n"
        f"Requests of {PROMPT_TOKENS} tokens in and {TOKENS} out; steps of {STEP} × {SEQUENCE}"
    )
    print(
        f"{'model':6}{'GB':>6}  {'work':28}{'real':>10}{'labels':>11}{'/ real':>7}{'probe':>11}{'/ real':>7}"
    )
    for name in options.models or two_sizes(device):
        for title, term, notes, truth in measurements(MODELS[name], backend):
            rows = explained(nodes, notes, gpus=int(device.kind != "cpu"))
            start = f"{name:6}{notes['model-size'] / 1e9:6.2f}  {title:28}{truth:8.3f} s"
            print(start, *(cell(row, term, truth) for row in rows), sep="", flush=True)


def cell(row, term, truth):
    guess = row.get(f"{term}_s")
    is_known = guess and row["sources"][term] not in ("guessed", "assumed")
    return f"{guess:9.3f} s{guess / truth:7.2f}" if is_known else f"{'-':>18}"


def measurements(shape, backend):
    """A title, the term, the pod's annotations, and the real seconds. What does not fit is left out."""
    import torch

    model = build(shape, backend.place)
    sized = {"model-size": model.get_memory_footprint()}
    yield "load, from RAM", "load", sized | {"tokens": 1, "model": LISTED}, load(model, backend)
    for batch in (1, *BATCHES):
        try:
            real = generate(model, backend, batch)
        except torch.OutOfMemoryError:
            break
        for term, truth in real._asdict().items():
            yield f"{term}, {batch} at once", term, sized | generating(batch), truth
    for method, recomputes in TRAININGS:
        del model
        gc.collect()
        backend.release()
        model = build(shape, backend.place)
        try:
            truth = train(model, backend, method, recomputes=recomputes)
        except torch.OutOfMemoryError:
            continue
        notes = {"task": "train", "method": method, "recompute": str(recomputes), "context-tokens": SEQUENCE}
        yield (
            f"train, {method}{', recomputing' * recomputes}",
            "train",
            sized | notes | {"tokens": STEP * SEQUENCE},
            truth,
        )


def labelled(device):
    """As the GPU Operator would label its node. Nothing says how fast its disk is."""
    labels = {"nvidia.com/gpu.product": device.name.replace(" ", "-")}
    labels["nvidia.com/gpu.memory"] = str(int(device.memory_bytes or 0) // 2**20)
    status = {"allocatable": {"nvidia.com/gpu": "1", "pods": "1"}}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "labelled", "labels": labels},
        "status": status,
    }


def probe(kind):
    """The profile of a node with only the first idle device of that kind."""
    prober = Prober(size=SMALLEST_SIZE if kind == "cpu" else LOAD_BYTES)
    survey = prober.survey()
    idle = [each for each in survey.devices if each.kind == kind and not reason_to_skip(each, survey)]
    if not idle:
        sys.exit(f"there is no idle {kind} device")
    start = updates.with_survey(updates.EMPTY, replace(survey, devices=idle[:1], pairs=()))
    *_, profile = prober.measure(start, idle[:1], folder=None)
    if not profile.devices[0].memory_bandwidth:
        sys.exit(summary(profile))
    return profile


def two_sizes(device):
    """On a GPU, the largest that fits and one some six times smaller."""
    names = list(MODELS)
    if device.kind == "cpu":
        return names[:2]
    room = device.memory_bytes * MEMORY_SHARE
    fitting = [name for name in names if build(MODELS[name], "meta").get_memory_footprint() < room]
    return [fitting[-3:][0], fitting[-1]]


def build(shape, place):
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig

    # Most processors only emulate 16 bits.
    dtype = (
        torch.float32
        if place == "cpu"
        else torch.bfloat16
        if place == "meta" or torch.cuda.is_bf16_supported(False)
        else torch.float16
    )
    with torch.device(place):
        return AutoModelForCausalLM.from_config(LlamaConfig(**shape._asdict()), dtype=dtype).eval()


def generate(model, backend, batch=1):
    import torch

    prompt = torch.randint(model.config.vocab_size, (batch, PROMPT_TOKENS), device=backend.place)

    def seconds(tokens):
        start = time.perf_counter()
        text = model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            min_new_tokens=tokens,
            max_new_tokens=tokens,
            do_sample=False,
            pad_token_id=0,
        )
        backend.synchronize()
        assert text.shape[1] == PROMPT_TOKENS + tokens
        return time.perf_counter() - start

    # Untimed: it loads the kernels of both phases.
    seconds(2)
    # The first token comes of the prefill.
    prefill = statistics.median(seconds(1) for _ in range(ROUNDS))
    return Seconds(prefill, statistics.median(seconds(1 + TOKENS) for _ in range(ROUNDS)) - prefill)


def train(model, backend, method, *, recomputes):
    """The seconds of one step."""
    import torch

    if recomputes:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if method == "lora":
        import peft

        model = peft.get_peft_model(model, peft.LoraConfig(r=16, target_modules="all-linear"))
    optimizer = torch.optim.AdamW(
        [each for each in model.train().parameters() if each.requires_grad], fused=True
    )
    text = torch.randint(model.config.vocab_size, (STEP, SEQUENCE), device=backend.place)

    def seconds():
        start = time.perf_counter()
        model(input_ids=text, labels=text, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        backend.synchronize()
        return time.perf_counter() - start

    # Untimed: it makes the optimizer's state.
    seconds()
    return statistics.median(seconds() for _ in range(ROUNDS))


def load(model, backend):
    """The seconds to put the weights on the device from files that have just been written."""
    from transformers import AutoModelForCausalLM

    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        start = time.perf_counter()
        loaded = AutoModelForCausalLM.from_pretrained(folder, dtype=model.dtype, device_map=backend.place)
        # On a CPU the files are only mapped until they are read.
        sum(float(each.detach().sum()) for each in loaded.parameters())
        return time.perf_counter() - start


def generating(batch):
    notes = {"engine": "transformers", "concurrency": batch, "context-tokens": PROMPT_TOKENS + TOKENS}
    return notes | {"prompt-tokens": batch * PROMPT_TOKENS, "tokens": batch * TOKENS}


def explained(nodes, notes, *, gpus, command=EXPLAIN):
    """What `explain` says of each node."""
    container = {"name": "job", "image": "job", "resources": {"limits": {"nvidia.com/gpu": gpus}}}
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "job",
            "annotations": {f"firstdone.dev/{key}": str(each) for key, each in notes.items()},
        },
        "spec": {"schedulerName": "firstdone", "restartPolicy": "Never", "containers": [container]},
    }
    with tempfile.TemporaryDirectory() as folder:
        fleet, job = Path(folder, "fleet.json"), Path(folder, "pod.json")
        fleet.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": nodes}))
        job.write_text(json.dumps(pod))
        answer = subprocess.check_output([*command, f"--fleet={fleet}", f"--filename={job}", "--output=json"])
    rows = {row["name"]: row for row in json.loads(answer)["nodes"]}
    return [rows[node["metadata"]["name"]] for node in nodes]


def predict(node, size, *, gpus, command=EXPLAIN):
    [row] = explained([node], {"model-size": size} | generating(1), gpus=gpus, command=command)
    return Seconds(row["prefill_s"], row["decode_s"])


if __name__ == "__main__":
    main()
