"""A real Transformers training of a tiny model on the CPU: python training.py SECONDS.

It sets its number of steps from a trial, so that it lasts about as long on any machine.
"""

import sys
import tempfile
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

BATCH, TRIAL_STEPS = 16, 10

torch.set_num_threads(1)
shape = {"vocab_size": 256, "n_positions": 64, "n_embd": 64, "n_layer": 2, "n_head": 2}
model = GPT2LMHeadModel(GPT2Config(bos_token_id=0, eos_token_id=0, **shape))
texts = [{"input_ids": each, "labels": each} for each in torch.randint(256, (BATCH * 8, 64))]


def train(steps, **options):
    arguments = TrainingArguments(
        tempfile.mkdtemp(),
        max_steps=steps,
        per_device_train_batch_size=BATCH,
        use_cpu=True,
        save_strategy="no",
        **options,
    )
    began = time.monotonic()
    Trainer(model, arguments, train_dataset=texts, eval_dataset=texts).train()
    return (time.monotonic() - began) / steps


train(2, disable_tqdm=True)
steps = round(float(sys.argv[1]) / train(TRIAL_STEPS, disable_tqdm=True))
train(steps, eval_strategy="steps", eval_steps=steps // 3, logging_steps=steps // 6)
