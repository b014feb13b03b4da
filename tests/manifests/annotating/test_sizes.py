"""Where `annotate` gets a model's size and shape, and that nothing it guesses refuses a node."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from huggingface_hub import constants

from firstdone.formats.inventory import Shape, parse_shape
from firstdone.kube.quantities import parse_size
from firstdone.manifests.annotating import hub
from tests.diagnosis.commands import declared, fleet_of, run_json
from tests.manifests.annotating.running import annotate, job, run, written
from tests.models.checkpoints.test_shapes import LLAMA, write_gguf

SHAPE = Shape(layers=32, cache_bytes=131_072, cache_heads=8)


def put_model(folder, size, config=LLAMA, name="model.safetensors"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    with (folder / name).open("wb") as file:
        file.truncate(size)
    return folder


def nodes_for(text, tmp_path):
    """By their names, best first."""
    cards = {"small": "NVIDIA GeForce RTX 4090", "big": "NVIDIA RTX A6000"}
    fleet = fleet_of(tmp_path, **{name: declared(gpu=gpu) for name, gpu in cards.items()})
    (tmp_path / "job.yaml").write_text(text)
    return {
        each["name"]: each for each in run_json("explain", "-f", tmp_path / "job.yaml", fleet=fleet)["nodes"]
    }


@pytest.fixture(autouse=True)
def hub_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_real_model_on_the_hub_is_read_without_its_weights(hub_cache, monkeypatch):
    opened, real = [], hub.HubFile.open
    monkeypatch.setattr(hub.HubFile, "open", lambda file: opened.append(file.size) or real(file))

    result = annotate(job("HuggingFaceTB/SmolLM2-135M-Instruct"))

    found = written(result)
    # 134,515,008 parameters of two bytes, and a header.
    assert parse_size(found.pop("model-size")) == 269_060_552, result.stderr
    assert parse_shape(found.pop("model-shape")) == Shape(
        layers=30, cache_bytes=30 * 2 * 3 * 64 * 2, longest_context=8192, cache_heads=3
    )
    assert found == {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "engine": "vllm"}
    assert 0 < max(opened) < 10_000
    assert not hub_cache.exists()


class TestAFolder:
    def test_its_size_is_exact_and_refuses_a_card_that_is_too_small(self, tmp_path):
        result = annotate(job(put_model(tmp_path / "chat", 29_536_665_601), tokens="5k"))

        assert written(result)["model-size"] == "29.536665601G"
        assert parse_shape(written(result)["model-shape"]) == SHAPE
        assert {name: each["fits"] for name, each in nodes_for(result.stdout, tmp_path).items()} == {
            "big": True,
            "small": False,
        }

    def test_its_shape_reaches_the_estimate(self, tmp_path):
        text = job(put_model(tmp_path / "chat", 16 * 10**9), tokens="5k", context_tokens="131072")
        assert next(iter(nodes_for(annotate(text).stdout, tmp_path))) == "big"

    @pytest.mark.parametrize(
        ("model", "folder"),
        [
            ("/models/org/chat", "/models={}"),
            ("/mnt/models", "/mnt/models/={}/org/chat"),
            ("org/chat", "org={}/org"),
        ],
    )
    def test_the_user_may_say_where_a_pods_path_is_here(self, tmp_path, model, folder):
        put_model(tmp_path / "org/chat", 10**9)
        assert written(annotate(job(model), "--folder", folder.format(tmp_path)))["model-size"] == "1G"

    def test_a_bare_mount_is_read_if_it_is_here_and_else_the_model_that_the_user_names(self, tmp_path):
        text = job("/mnt/models", model="org/chat")
        named = f"--folder=org/chat={put_model(tmp_path / 'named', 10**9)}"
        mounted = f"--folder=/mnt/models={put_model(tmp_path / 'mounted', 10**8)}"

        assert written(annotate(text, named))["model-size"] == "1G"
        assert written(annotate(text, named, mounted))["model-size"] == "100M"

    def test_a_folder_that_is_not_there_is_bad_input(self):
        assert run("-f", "-", "--folder=/models=/no/such", text=job()).exit_code == 2

    def test_a_gguf_in_shards_is_named_by_its_first(self, tmp_path):
        write_gguf(
            tmp_path / "m.gguf", "llama", {"block_count": 9}, [("a", 64), ("b", 64)], split_max_tensors=1
        )

        found = written(annotate(job(command=["llama-cli", "-m", f"{tmp_path}/m-00001-of-00002.gguf"])))

        assert parse_size(found["model-size"]) == sum(each.stat().st_size for each in tmp_path.iterdir())
        assert parse_shape(found["model-shape"]) == Shape(layers=9)

    def test_experts_give_an_active_size_in_step_with_the_users_own_size(self, tmp_path):
        mixtral = LLAMA | {
            "num_local_experts": 8,
            "num_experts_per_tok": 2,
            "intermediate_size": 14336,
            "vocab_size": 32000,
        }
        folder = put_model(tmp_path / "experts", 93_400_000_000, mixtral)

        assert written(annotate(job(folder)))["active-size"] == "25.8G"
        result = annotate(job(folder, model_size="10G"))
        assert (written(result)["model-size"], written(result)["active-size"]) == ("10G", "2.76G")
        assert "is kept, although it differs" in result.stderr

    @pytest.mark.parametrize(
        ("config", "flags"), [({"torch_dtype": "float32"}, []), ({}, ["--quantization=fp8"])]
    )
    def test_weights_that_shrink_as_they_load_refuse_no_node(self, tmp_path, config, flags):
        result = annotate(job(put_model(tmp_path / "chat", 30 * 10**9, LLAMA | config), *flags, tokens="5k"))
        assert all(each["fits"] for each in nodes_for(result.stdout, tmp_path).values())

    @pytest.mark.parametrize("name", ["adapter_model.safetensors", "model-00001-of-00002.safetensors"])
    def test_a_part_of_a_model_gives_no_size(self, tmp_path, name):
        folder = put_model(tmp_path / "chat", 10**8, name=name)
        (folder / "config.json").rename(
            folder / name.replace("model.safetensors", "config.json").replace(".safetensors", ".json")
        )

        assert "model-size" not in written(annotate(job(folder)))


class TestTheNameAlone:
    def test_it_says_so_ranks_and_refuses_nothing(self, tmp_path):
        result = annotate(job("Qwen/Qwen3-14B", tokens="5k"), "--offline")

        assert "offline" in result.stderr and "a guess from its name" in result.stderr
        assert [(name, each["fits"]) for name, each in nodes_for(result.stdout, tmp_path).items()] == [
            ("big", True),
            ("small", True),
        ]

    @pytest.mark.parametrize("model", ["Qwen/Qwen3-14B", "Qwen/Qwen3-30B-A3B-AWQ"])
    def test_the_estimate_is_the_one_that_the_extender_would_have_made(self, tmp_path, model):
        text = job(model, "--max-num-seqs=32", "--max-model-len=8192", tokens="5k")
        before = nodes_for(
            text.replace("restartPolicy", "schedulerName: firstdone\n      restartPolicy"), tmp_path
        )

        after = nodes_for(annotate(text, "--offline").stdout, tmp_path)

        assert [each["total_s"] for each in after.values()] == pytest.approx(
            [each["total_s"] for each in before.values()], rel=0.01
        )

    def test_the_files_replace_a_guess_and_no_guess_replaces_them(self, tmp_path):
        guessed = annotate(job("Qwen/Qwen3-14B"), "--offline").stdout

        exact = annotate(guessed, f"--folder=Qwen/Qwen3-14B={put_model(tmp_path / 'm', 10**9)}")

        assert (written(exact)["model-size"], written(exact)["model-size-guessed"]) == ("1G", "false")
        assert annotate(exact.stdout, "--offline").stdout == exact.stdout

    def test_this_users_cache_of_the_hub_comes_before_it(self, hub_cache):
        repository, commit = hub_cache / "models--Qwen--Qwen3-14B", "a" * 40
        put_model(repository / "snapshots" / commit, 10**9)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(commit)

        assert written(annotate(job("Qwen/Qwen3-14B"), "--offline"))["model-size"] == "1G"


class TestWhatOnlyTheUserKnows:
    def named(self, text):
        return re.findall(r"^  firstdone.dev/([\w-]+):", annotate(text, "--offline").stderr, re.MULTILINE)

    def test_an_engines_caps_are_asked_for_and_not_copied(self):
        text = job("Qwen/Qwen3-14B", "--max-num-seqs=32", "--max-model-len=8192")

        assert self.named(text) == ["tokens", "context-tokens", "concurrency"]
        assert not written(annotate(text, "--offline")).keys() & {"concurrency", "context-tokens"}

    def test_what_was_given_is_not_asked_for(self):
        assert self.named(job(duration="2h", concurrency="4", context_tokens="4k")) == []

    def test_a_script_of_the_users_own_needs_its_model_named(self):
        assert self.named(job(command=["python", "run.py"])) == ["model-size", "model", "tokens"]

    def test_a_model_that_is_a_workflows_parameter_is_not_fixed_in_place(self):
        template = {"name": "a", "container": {"command": ["vllm", "serve", "{{workflow.parameters.model}}"]}}
        arguments = {"parameters": [{"name": "model", "value": "Qwen/Qwen3-14B"}]}
        workflow = {"kind": "WorkflowTemplate", "spec": {"arguments": arguments, "templates": [template]}}

        result = annotate(yaml.dump(workflow), "--offline")

        assert yaml.safe_load(result.stdout)["spec"]["templates"] == [
            template
            | {"metadata": {"annotations": {"firstdone.dev/engine": "vllm"}}, "schedulerName": "firstdone"}
        ]

    def test_another_scheduler_is_kept(self):
        result = annotate(
            job().replace("restartPolicy", "schedulerName: volcano\n      restartPolicy"), "--offline"
        )

        assert yaml.safe_load(result.stdout)["spec"]["template"]["spec"]["schedulerName"] == "volcano"
        assert "keeps its scheduler" in result.stderr

    def test_annotations_on_the_job_itself_are_pointed_out(self):
        text = job().replace("  name: batch", "  annotations: {firstdone.dev/tokens: 5k}")
        assert "move them to spec.template.metadata.annotations" in annotate(text, "--offline").stderr


class TestAHubThatIsNotSoKind:
    """Over loopback, with the real client. No public model here is gated, or has GGUF files."""

    @pytest.fixture
    def served(self, tmp_path, monkeypatch):
        folder, state = tmp_path / "repository", {"refuses": "^$", "sent": 0}
        folder.mkdir()

        class Hub(BaseHTTPRequestHandler):
            def do_GET(self):
                status, body = 200, b"{}"
                if re.search(state["refuses"], self.path):
                    status = 401
                elif "/resolve/" in self.path:
                    first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
                    status, body = 206, (folder / self.path.rpartition("/")[2]).read_bytes()[first : last + 1]
                elif "/tree/" in self.path or "/paths-info/" in self.path:
                    files = [
                        {"type": "file", "path": each.name, "size": each.stat().st_size, "oid": "0"}
                        for each in folder.iterdir()
                    ]
                    body = json.dumps(files).encode()
                else:
                    body = json.dumps({"id": "org/name", "sha": tmp_path.name}).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("X-Error-Code", "GatedRepo" if status == 401 else "")
                self.end_headers()
                self.wfile.write(body)
                state["sent"] += len(body)

            do_POST = do_GET

            def log_message(self, *words):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            address = f"http://127.0.0.1:{server.server_port}"
            files = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
            monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
            monkeypatch.setattr(constants, "ENDPOINT", address)
            monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
            yield folder, state, server
            server.shutdown()

    @pytest.mark.parametrize(
        ("words", "file"),
        [
            (["-hf", "org/m-GGUF"], "m-Q4_K_M.gguf"),
            (["-hf", "org/m-GGUF:q8_0"], "m-Q8_0.gguf"),
            (["-hf", "org/m-GGUF", "--hf-file", "m-Q8_0.gguf"], "m-Q8_0.gguf"),
        ],
    )
    def test_of_several_ggufs_the_right_one_is_chosen_and_only_its_header_is_fetched(
        self, served, words, file
    ):
        folder, state, _ = served
        for name, layers in (("m-F16.gguf", 16), ("m-Q4_K_M.gguf", 4), ("m-Q8_0.gguf", 8)):
            write_gguf(folder / name, "llama", {"block_count": layers}, [("a", layers * 2**20)])

        found = written(annotate(job(command=["llama-server", *words])))

        assert parse_size(found["model-size"]) == (folder / file).stat().st_size
        assert parse_shape(found["model-shape"]).layers == int(file[3])
        assert state["sent"] < 1.1 * hub.PIECE

    @pytest.mark.parametrize(
        ("model", "is_on_the_hub"),
        [
            ("/cache/models--org--chat/snapshots/0a1b", True),
            ("models/chat", False),
            ("/models/org/chat", False),
        ],
    )
    def test_of_paths_only_a_snapshots_is_sent_to_the_hub(self, served, model, is_on_the_hub):
        put_model(served[0], 10**3)

        assert written(annotate(job(model))).get("model-size") == ("1k" if is_on_the_hub else None)
        assert bool(served[1]["sent"]) == is_on_the_hub

    def test_a_gated_model_falls_back_on_its_name(self, served):
        served[1]["refuses"] = ""

        result = annotate(job("org/chat-8B"))

        assert written(result)["model-size-guessed"] == "true"
        assert "is gated (accept" in result.stderr and "a guess from its name" in result.stderr

    def test_a_gated_model_that_lists_its_files_has_a_size_and_no_shape(self, served):
        put_model(served[0], 10**9)
        served[1]["refuses"] = "/resolve/"

        result = annotate(job("org/chat-8B"))

        assert written(result) == {"model": "org/chat-8B", "engine": "vllm", "model-size": "1G"}
        assert "is gated (accept" in result.stderr

    def test_a_hub_that_never_answers_is_given_up_on(self, served, monkeypatch):
        served[2].shutdown()
        monkeypatch.setattr(hub, "PATIENCE_S", 0.1)

        assert "cannot be reached" in annotate(job("org/chat-8B")).stderr


def test_a_trainers_model_is_sized_and_its_task_is_said_to_be_a_guess():
    text = job(command=["trl", "sft", "--model_name_or_path=Qwen/Qwen3-8B"]).replace("gpu: 1", "gpu: 4")
    result = annotate(text, "--offline")
    assert written(result) == {"model": "Qwen/Qwen3-8B", "model-size": "16.5G", "model-size-guessed": "true"}
    assert "it seems to train" in result.stderr
