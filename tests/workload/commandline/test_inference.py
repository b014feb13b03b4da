import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstdone.kube.objects import Container, EnvVar
from firstdone.workload.commandline.inference import Inferred, infer
from firstdone.workload.commandline.shell import MOST_CHARACTERS, MOST_SCRIPT_WORDS

QWEN = "Qwen/Qwen3-8B"
VLLM_IMAGE = "vllm/vllm-openai:v0.11.0"
TGI_IMAGE = "ghcr.io/huggingface/text-generation-inference:3.3"
LLAMA_IMAGE = "ghcr.io/ggml-org/llama.cpp:server-cuda"


def container(command="", args="", *, image="example/app", **env):
    return Container(
        image=image,
        command=tuple(shlex.split(command)),
        args=tuple(shlex.split(args)),
        env=tuple(EnvVar(name=name, value=value) for name, value in env.items()),
    )


def script(text, **env):
    return container("/bin/bash -ec", shlex.quote(text), **env)


def read(*containers):
    found = infer(containers)
    return found.engine, found.model, found.flags.tensor_gpus


class TestCommandLines:
    @pytest.mark.parametrize(
        ("line", "engine"),
        [
            (f"vllm serve {QWEN} --tensor-parallel-size 2", "vllm"),
            (f"/opt/venv/bin/vllm serve {QWEN} -tp=2", "vllm"),
            (f"vllm serve --model={QWEN} --tensor_parallel_size=2", "vllm"),
            (f"vllm serve --port 8000 -tp 2 {QWEN}", "vllm"),
            (f"vllm serve --trust-remote-code {QWEN} -tp 2", "vllm"),
            (f"vllm serve -tp 2 --no-enable-prefix-caching {QWEN}", "vllm"),
            (f"vllm serve -tp 2 --max-num-seqs 8 {QWEN}", "vllm"),
            (f"vllm serve --enable-unheard-of value --model {QWEN} -tp 2", "vllm"),
            (f"vllm serve --enable-prefix-caching True --model {QWEN} -tp 2", "vllm"),
            (f"vllm serve --served-model-name one two --model {QWEN} -tp 2", "vllm"),
            (f"trtllm-serve --tp_size 2 --backend pytorch {QWEN}", "tensorrt-llm"),
            (f"vllm serve {QWEN} --model other/model -tp 2 --served-model-name alias", "vllm"),
            (f"vllm run-batch -i in.jsonl --model {QWEN} -tp 2", "vllm"),
            (f"python3 -u -m vllm.entrypoints.openai.api_server --model {QWEN} -tp 2", "vllm"),
            (f"tini -- env A=b uv run vllm serve {QWEN} -tp 2", "vllm"),
            (f"uv run --with vllm vllm serve {QWEN} -tp 2", "vllm"),
            (f"stdbuf -oL numactl --interleave=all vllm serve {QWEN} --tensor-parallel 2", "vllm"),
            (f"python -m dynamo.vllm --model {QWEN} -tp 2", "vllm"),
            (f"mpirun -n 1 trtllm-bench --model {QWEN} throughput --tp 2", "tensorrt-llm"),
            (f"timeout 1h vllm serve {QWEN} -tp 2", "vllm"),
            (f"python3.12 -m sglang.launch_server --model-path {QWEN} --tp 2", "sglang"),
            (f"sglang serve --model-path={QWEN} --tp-size=2", "sglang"),
            (f"text-generation-launcher --model-id {QWEN} --num-shard 2", "tgi"),
            (f"trtllm-serve {QWEN} --tp_size 2", "tensorrt-llm"),
        ],
    )
    def test_model_engine_and_tensor_parallel_size_are_read(self, line, engine):
        assert read(container(line)) == (engine, QWEN, 2)

    @pytest.mark.parametrize(
        ("line", "model"),
        [
            ("/app/llama-server -m /models/qwen3-8b-q4.gguf -ngl 99", "/models/qwen3-8b-q4.gguf"),
            (
                "llama-cli -hf ggml-org/gemma-3-1b-it-GGUF:Q8_0 -m /tmp/copy.gguf",
                "ggml-org/gemma-3-1b-it-GGUF:Q8_0",
            ),
            ("python -m llama_cpp.server --model phi-4.gguf", "phi-4.gguf"),
        ],
    )
    def test_llama_cpp_names_a_file_or_a_repository(self, line, model):
        assert read(container(line)) == ("llama.cpp", model, None)

    @pytest.mark.parametrize(
        ("pod", "expected"),
        [
            (container(args=QWEN, image=VLLM_IMAGE), ("vllm", QWEN, None)),
            (
                container(args=f"--model {QWEN}", image="r.example:5000/vllm-openai@sha256:0a"),
                ("vllm", QWEN, None),
            ),
            (container(args=f"vllm serve {QWEN}", image=VLLM_IMAGE), ("vllm", QWEN, None)),
            (container(image=TGI_IMAGE, MODEL_ID=QWEN, NUM_SHARD="4"), ("tgi", QWEN, 4)),
            (container(args=f"--model-id {QWEN}", image=TGI_IMAGE, MODEL_ID="a/b"), ("tgi", QWEN, None)),
            (container(image=LLAMA_IMAGE, LLAMA_ARG_HF_REPO=QWEN), ("llama.cpp", QWEN, None)),
            (container(image="ollama/ollama"), ("ollama", None, None)),
        ],
    )
    def test_an_official_image_supplies_its_entrypoint(self, pod, expected):
        assert read(pod) == expected

    def test_a_snapshot_in_the_hugging_face_cache_is_named_after_its_repository(self):
        assert read(container("vllm serve /hf/hub/models--Qwen--Qwen3-8B/snapshots/b968826d/"))[1] == QWEN

    def test_a_sidecar_changes_nothing(self):
        assert read(container("envoy -c /etc/vllm.yaml"), container(f"vllm serve {QWEN}"))[1] == QWEN


class TestVariables:
    def test_references_are_expanded_in_order_as_the_kubelet_does(self):
        pod = container("vllm serve $(MODEL) -tp=$(GPUS)", ORG="Qwen", MODEL="$(ORG)/Qwen3-8B", GPUS="2")
        assert read(pod) == ("vllm", QWEN, 2)

    @pytest.mark.parametrize(
        "pod",
        [
            container("vllm serve $(MODEL)"),
            container("vllm serve $(MODEL)", MODEL=None),
            container("vllm serve $$(MODEL)", MODEL=QWEN),
            container("vllm serve $MODEL", MODEL=QWEN),
            container("vllm serve $(MODEL)", MODEL="$(ORG)/Qwen3-8B", ORG="Qwen"),
            container("vllm serve $(MODEL) --model other/model", MODEL=None),
        ],
        ids=["undefined", "from a secret", "escaped", "no shell", "defined later", "outranks the flag"],
    )
    def test_a_value_that_the_pod_does_not_hold_gives_no_model(self, pod):
        assert read(pod) == ("vllm", None, None)


class TestScripts:
    @pytest.mark.parametrize(
        "text",
        [
            f"vllm serve {QWEN} -tp 2",
            f"set -x\n# vllm serve old/model, don't\nexec vllm serve \\\n  '{QWEN}' \\\n  -tp 2\n",
            f"pip install vllm && cd /app && vllm serve {QWEN} -tp 2 >/log 2>&1 & wait",
            f'echo "starting vllm serve x; $(date "+%T")"; HF_HOME=/hf vllm serve "{QWEN}" -tp 2|tee log',
            'vllm serve "${ORG}/Qwen3-8B" -tp $GPUS',
            "vllm serve $(ORG)/Qwen3-8B -tp ${GPUS:-1}",
            'export M=$ORG/Qwen3-8B; FLAGS="-tp 2 --port 80"; vllm serve $M $FLAGS',
            f"sh -c 'vllm serve {QWEN} -tp 2'",
            f'eval "vllm serve {QWEN} -tp 2"',
            f"cat <<'E' >a.txt\nvllm serve other/model 'a\nE\nvllm serve {QWEN} -tp 2 <<< yes",
            f"exec > >(tee log); vllm serve {QWEN} -tp 2",
            f"if [ -d /hf ]; then vllm serve {QWEN} -tp 2; fi",
            f"vllm serve {QWEN} -tp 2 & vllm bench serve --model alias",
        ],
    )
    def test_a_command_is_found_inside_a_shell(self, text):
        assert read(script(text, ORG="Qwen", GPUS="2")) == ("vllm", QWEN, 2)

    def test_arguments_pass_through_to_the_script(self):
        pod = container("""sh -c 'exec vllm serve "$@"' --""", f"{QWEN} -tp 2")
        assert read(pod) == ("vllm", QWEN, 2)

    @pytest.mark.parametrize(
        "text",
        [
            "vllm serve $(cat /etc/model) -tp `nproc`",
            "vllm serve ${UNSET:-a/b}",
            "vllm serve ${M%-AWQ}",
            "if test -f /big; then M=c/d; fi; vllm serve $M",
            "test -f /big &&\n M=c/d; vllm serve $M",
            "for M in c/d e/f; do vllm serve $M; done",
            "vllm serve /models/*",
            "vllm serve a/b || vllm serve c/d",
        ],
    )
    def test_a_model_chosen_at_run_time_is_not_guessed(self, text):
        assert read(script(text, M="a/b-AWQ")) == ("vllm", None, None)


class TestWhatCannotBeTold:
    @pytest.mark.parametrize(
        "pod",
        [
            container("python train.py --model llama-7b"),
            container("python client.py -m vllm.entrypoints.api_server"),
            container("sleep infinity", image=VLLM_IMAGE),
            container(args=f"--model {QWEN}", image="example/vllm-exporter"),
            container(f"vllm bench serve --model {QWEN}"),
            container("vllm serve --help"),
            container("ollama pull qwen3"),
            script(f"echo vllm serve {QWEN}"),
            script(f"cat <<EOF\nvllm serve {QWEN}\nEOF"),
            script(f"vllm serve '{QWEN}"),
        ],
    )
    def test_a_pod_that_may_start_no_engine_gives_nothing(self, pod):
        assert infer([pod]) == Inferred()

    def test_two_engines_give_nothing(self):
        assert infer([container(f"vllm serve {QWEN}"), container("llama-server -m a.gguf")]) == Inferred()

    @pytest.mark.parametrize(
        "flags",
        [
            "/mnt/models",
            "/models/model.gguf",
            "--model",
            "--model --port 80",
            "--model a/b --model c/d",
            "--served-model-name one two",
            "--config serve.yaml",
            "-tp 0",
            "-tp two",
            "-tp ²",
        ],
    )
    def test_a_flag_that_says_nothing_certain_leaves_only_the_engine(self, flags):
        assert read(container(f"vllm serve {flags}")) == ("vllm", None, None)


class TestLimits:
    def test_a_command_line_past_the_limit_gives_nothing(self):
        flags = ("--verbose",) * (MOST_CHARACTERS // 8)
        assert infer([Container(command=("vllm", "serve", QWEN), args=flags)]) == Inferred()

    def test_a_script_of_too_many_words_gives_nothing(self):
        assert read(script(f"vllm serve {QWEN}" + " -v" * (MOST_SCRIPT_WORDS - 10)))[1] == QWEN
        assert infer([script(f"vllm serve {QWEN}" + " -v" * MOST_SCRIPT_WORDS)]) == Inferred()

    def test_variables_that_double_give_nothing(self):
        doubling = {f"V{n + 1}": f"$(V{n})$(V{n})" for n in range(100)}
        assert infer([container(f"vllm serve {QWEN}", V0="x", **doubling)]) == Inferred()
        assert infer([script("V=x;" + "V=$V$V;" * 100 + f"vllm serve {QWEN}")]) == Inferred()

    def test_a_script_that_runs_itself_gives_nothing(self):
        assert infer([script(f'vllm serve {QWEN}; eval "$AGAIN"', AGAIN='eval "$AGAIN"')]) == Inferred()


FRAGMENTS = [
    *(
        "vllm serve",
        "vllm",
        "serve",
        "llama-server",
        "python",
        "-m",
        "sglang.launch_server",
        "sh",
        "-c",
        "eval",
    ),
    *("--model", "--model=", "-tp", "--", "2", QWEN, "A=", "$A", "$(A)", "${A:-", "$@", "if", "for", "exec"),
    *"'\"\\$`(){};&|<>#=\n\0\1",
    *" " * 12,
]
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2), max_size=14).map("".join)
words = st.lists(st.sampled_from(FRAGMENTS) | texts, max_size=5).map(tuple)


class TestAnyInput:
    @settings(max_examples=300, deadline=None)
    @given(
        image=st.sampled_from(["", VLLM_IMAGE, TGI_IMAGE, "ollama"]),
        command=st.sampled_from([(), ("sh", "-c"), ("vllm", "serve"), ("python",)]),
        args=words,
        value=st.none() | texts,
    )
    def test_what_is_inferred_is_well_formed(self, image, command, args, value):
        found = infer(
            [Container(image=image, command=command, args=args, env=(EnvVar(name="A", value=value),))]
        )
        assert found.engine or found == Inferred()
        assert found.model is None or not set(found.model) & set(" \n\0\1$'\"`")
        assert found.flags.tensor_gpus is None or found.flags.tensor_gpus >= 1

    @settings(max_examples=100, deadline=None)
    @given(st.lists(texts.filter(lambda text: not set(text) & set("$\0\1")), max_size=4))
    def test_quoting_a_command_into_a_shell_changes_nothing(self, noise):
        line = ("vllm", "serve", QWEN, *(f"--note={text}" for text in noise), "-tp", "2")
        assert read(script(shlex.join(line))) == read(Container(command=line)) == ("vllm", QWEN, 2)


@pytest.mark.parametrize("flags", ["--trust-remote-code", "--port 80 --max-num-seqs 8", "--max-num-seqs=8"])
def test_a_model_may_follow_flags_whose_values_are_known(flags):
    assert infer([container(f"vllm serve {flags} {QWEN}")]).model == QWEN


@pytest.mark.parametrize("flags", ["--verbose", "--keepalive 5m"])
def test_ollamas_model_may_follow_flags(flags):
    assert read(script(f"ollama serve & ollama run {flags} qwen3:32b hello")) == ("ollama", "qwen3:32b", None)
