"""Whether a pod trains, and what its command line says of how."""

import pytest

from tests.builders import pod
from tests.scheduler.asking import parsed


def work_of(script="", *, image="job:1", env=(), **job):
    started = {"command": ["/bin/bash", "-c"], "args": [script]} if script else {}
    return parsed(pod(container=started | {"image": image, "env": list(env)}, **{"tokens": "1M"} | job)).work


@pytest.mark.parametrize(
    "script",
    [
        "torchrun --nproc_per_node=1 train.py --config a.yaml",
        "pip install accelerate && accelerate launch --config_file a.yaml /app/finetune.py",
        "deepspeed --num_gpus 1 run_clm.py --do_train --do_eval",
        "python -m torch.distributed.run -m recipes.sft",
        "python /app/fine_tune.py",
        "python download.py && python main.py --epochs 3 && python merge_lora.py",
        "python /workspace/training/main.py",
        "python -m axolotl.cli.train recipe.yaml",
        "axolotl train lora.yml",
        "llamafactory-cli train sft.yaml",
        "tune run lora_finetune_single_device --config llama3/8B",
        "litgpt pretrain pythia-14m",
        "bash scripts/run_pretraining.sh",
        "torchrun --nnodes 2 main.py",
        "python - <<E\nSFTTrainer(model).train()\nE",
        "cat > a.py <<'E'\nloss.backward()\nE\npython a.py",
        "python generate_dataset.py && python train.py && python evaluate.py",
        "python train_and_eval.py",
        "python chat_finetune.py",
        "litgpt finetune_lora org/chat",
        "python main.py --mode train",
        "python main.py +trainer.max_epochs=3",
        "python run.py --config configs/sft.yaml",
        "EPOCHS=3 python main.py",
        "ray job submit -- python train.py",
        "conda run -n lab trl sft",
        "uv run --no-sync python train.py",
        "papermill finetune.ipynb out.ipynb",
    ],
)
def test_these_train(script):
    assert work_of(script).trains


@pytest.mark.parametrize(
    "script",
    [
        "torchrun --nproc_per_node 1 example_chat_completion.py",
        "accelerate launch -m lm_eval --model hf",
        "accelerate launch generate.py --model pretrained/llama",
        "torchrun train.py --eval-only",
        "accelerate launch train_grpo.py",
        "torchrun train.py && torchrun inference.py",
        "pip install deepspeed && python serve.py",
        "python -m axolotl.cli.inference recipe.yaml",
        "python constraints.py --adapter /runs/train/lora",
        "python /training/evaluate.py",
        "python main.py",
        "python train.py --mode eval",
        "python main.py --train false",
        "torchrun run.py --prompt hi",
        "tune run eleuther_eval",
        "llamafactory-cli api chat.yaml",
        "python make_training_data.py",
        "conda activate axolotl; python main.py",
        "vllm serve org/chat-sft --enable-lora",
    ],
)
def test_these_do_not(script):
    assert not work_of(script).trains


def test_with_no_telling_command_the_image_or_the_controller_says():
    variables = [{"name": "MODEL_NAME", "value": "google/gemma-2b"}]
    assert work_of(image="lab/finetune-gemma:1", env=variables).model == "google/gemma-2b"
    assert work_of("python main.py", meta={"labels": {"training.kubeflow.org/job-name": "a"}}).trains
    assert not work_of("python predict.py", image="lab/finetune-gemma:1").trains
    assert not work_of(image="training-team/scorer:1").trains


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (
            "accelerate launch --mixed_precision=fp8 --use_fsdp run_clm.py --do_train --block_size 1024 "
            "--model_name_or_path=Qwen/Qwen3-8B --per_device_train_batch_size 8 "
            "--gradient_accumulation_steps 4",
            {"model": "Qwen/Qwen3-8B", "method": "full", "precision": "fp8", "multi_gpu": "fsdp"}
            | {"context_tokens": 1024, "step_tokens": 32_768, "recompute": False},
        ),
        (
            "trl sft --use_peft --load_in_4bit --bf16 True --gradient_checkpointing --max_length 512 "
            "--per_device_train_batch_size 2",
            {
                "method": "qlora",
                "precision": "bf16",
                "recompute": True,
                "step_tokens": 1024,
                "multi_gpu": "ddp",
            },
        ),
        ("trl sft --use_peft true --gradient_checkpointing false", {"method": "lora", "recompute": False}),
        (
            "axolotl train a.yml --base-model org/chat --adapter qlora --sequence-len 4096 "
            "--micro-batch-size 2",
            {"model": "org/chat", "method": "qlora", "context_tokens": 4096, "step_tokens": None},
        ),
        ("tune run qlora_finetune_single_device dtype=bf16", {"method": "qlora", "precision": "bf16"}),
        (
            "llamafactory-cli train a.yaml model_name_or_path=org/chat finetuning_type=lora cutoff_len=512",
            {"model": "org/chat", "method": "lora", "context_tokens": 512},
        ),
        ("deepspeed train.py --deepspeed ds_zero3.json", {"multi_gpu": "fsdp", "method": None}),
        ("python train.py --model_name_or_path s3://id:$KEY@bucket/m", {"model": "s3://bucket/m"}),
    ],
)
def test_a_trainers_settings_are_read(script, expected):
    work = work_of(script, gpus=2)
    assert {key: getattr(work, key) for key in expected} == expected
    assert "id:" not in repr(work)


def test_annotations_outrank_the_command():
    assert not work_of("torchrun train.py", task="generate").trains
    assert work_of("python main.py --use_peft", task="train").method == "lora"
    assert work_of("trl sft --use_peft", method="full").method == "full"


@pytest.mark.parametrize("value", ["0", "-1", "1e99", "9" * 9, "$X", "''"])
def test_no_value_of_a_flag_gets_a_pod_refused(value):
    flags = "model_name_or_path max_length per_device_train_batch_size gradient_accumulation_steps adapter"
    assert work_of("python train.py " + " ".join(f"--{flag} {value}" for flag in flags.split())).trains


@pytest.mark.parametrize(
    ("script", "job", "said"),
    [
        ("python train.py", {}, "task: generate"),
        ("python main.py", {}, "task: train"),
        ("python train.py", {"task": "train"}, None),
        ("python main.py", {"duration": "1h"}, None),
        ("vllm run-batch --model org/chat", {}, None),
    ],
)
def test_a_task_that_is_a_guess_is_owned_up_to(script, job, said):
    assert [each.rpartition("/")[2] for each in work_of(script, **job).assumptions] == (
        [said] if said else []
    )
