"""Which jobs are of one family."""

import pytest

from firstdone.workload.commandline.programs import family_of
from tests.builders import pod
from tests.scheduler.asking import parsed

IMAGE = "registry.example.com:5000/lab/trainer"


@pytest.mark.parametrize(
    "command",
    [
        "python train.py --lr 0.1 --seed=3 --output /runs/a7",
        "python3.12 -u ./train.py lr=0.1 model.depth=4",
        "python train.py /data/shard-7 out_b",
        "torchrun --standalone --nproc_per_node 4 train.py --optimizer adam",
        "python -m torch.distributed.run --nnodes=$NODES train.py",
        "accelerate launch --config_file fsdp.yaml train.py --config configs/b.py",
        "mpirun -np 8 python train.py",
        "python train.py cifar baseline",
        "python train.py --backend deepspeed",
        "uv run --no-sync python train.py",
        "chmod +x /entry.sh; /entry.sh nice -n 5 numactl --interleave=all python -u train.py",
        "pip install -q peft && mkdir -p run-b && cd /app && SEED=4 python train.py 2>&1 | tee log",
        "bash -c 'exec python train.py --name trial'",
    ],
)
def test_settings_launchers_and_chores_leave_the_family_as_it_is(command):
    assert family_of(f"{IMAGE}:v2", command) == family_of(f"{IMAGE}@sha256:0a1b", "python train.py")


def test_another_image_script_module_or_subcommand_is_another_family():
    commands = (
        *("", "python train.py", "python other/train.py", "python -m lab.train", "torchrun -m lab.score"),
        *("python main.py fit", "python main.py test", "trl sft --x 1", "trl dpo", "bash a.sh", "bash b.sh"),
        *("python -c 'import a'", "python -c 'import b'", "python train.py && python score.py"),
        *("papermill a.ipynb out.ipynb", "papermill b.ipynb out.ipynb", "Rscript a.R", "Rscript b.R"),
    )
    families = [family_of(IMAGE, each) for each in commands] + [family_of("other", "python train.py")]
    assert len(set(families)) == len(families)


def test_a_script_that_cannot_be_followed_is_still_one_family_over_its_numbers():
    one, other = (family_of(IMAGE, f"python - <<E\nfit(lr={rate})\nE") for rate in ("0.1", "3e-4"))
    assert one == other != family_of(IMAGE, "python - <<E\nscore()\nE")


@pytest.mark.parametrize("policy", ["Never", "Always"])
def test_a_gpu_pod_that_says_nothing_has_the_family_of_its_row_in_a_job_list(policy):
    started = {"image": IMAGE, "command": ["python", "train.py"], "args": ["--lr", "0.1"]}
    work = parsed(pod(container=started, spec={"restartPolicy": policy})).described
    assert (work.bare, work.family) == (True, family_of(IMAGE, "python train.py --lr 5"))
