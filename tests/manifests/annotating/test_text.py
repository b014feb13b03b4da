"""`annotate` adds lines to a manifest, and leaves all else as it was typed."""

import difflib
import json
import os

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from firstdone.kube.yaml_limits import read_yaml
from firstdone.manifests.annotating.splice import spliced
from firstdone.manifests.templates import part, templates_in
from tests.manifests.annotating.running import annotate, job, run

GPU = "[{name: main, image: ollama/ollama, resources: {limits: {nvidia.com/gpu: 1}}}]"
ENGINE = {"firstdone.dev/engine": "ollama"}
# The lines that begin with + are those that it adds.
AS_TYPED = """\
# Nightly résumés 🌙
---
apiVersion: v1
kind: ConfigMap
metadata: { name: "prompts" , creationTimestamp: null }
data:
      long: this line is far longer than any that a dumper would leave unfolded, and it goes on and on
      mode: 0644
...
--- # the job
apiVersion: batch/v1
kind: CronJob
metadata:
      name: 'nightly'   # keep
spec:
      schedule: "0 3 * * *"
      jobTemplate:
            spec:
                  template:
                        metadata:
                              annotations:
                                    firstdone.dev/tokens: 5k   # measured
                                    note: |
                                      two

                                      lines
+                                    firstdone.dev/engine: ollama
                              # about labels
                              labels: {a: b}

                        spec:   # the pod
+                              schedulerName: firstdone

                              # or it never ends
                              restartPolicy: Never
                              containers:
                              -   image: ollama/ollama
                                  args:
                                        - serve
---
kind: Pod
+metadata:
+      annotations:
+            firstdone.dev/engine: ollama
spec:
+ schedulerName: firstdone
 containers:
 - image: ollama/ollama
   command: [sh, -c]
   args:
   - |
     ollama serve"""
BEFORE = "\n".join(line for line in AS_TYPED.split("\n") if not line.startswith("+"))
AFTER = AS_TYPED.replace("\n+", "\n")


def annotated(text):
    return annotate(text, "--offline").stdout_bytes.decode()


def pods_in(text):
    """Each template's annotations and scheduler."""
    documents = [each for top in yaml.safe_load_all(text) for each in top.get("items", [top])]
    return [
        (part(document, each.annotations), part(document, each.scheduler_name[:-1]).get("schedulerName"))
        for document in documents
        for each in templates_in(document)
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_comments_order_quotes_indentation_and_line_ends_all_stay(newline):
    assert annotated(BEFORE.replace("\n", newline)) == AFTER.replace("\n", newline)


@pytest.mark.parametrize(
    "metadata",
    [
        "metadata:",
        "metadata: null  # none",
        "metadata: {}",
        "metadata: {name: a}",
        "metadata: {name: a, annotations: {}, }",
        "metadata: {name: a, annotations: }",
        "metadata: {\n  name: a  # why\n}",
        "metadata:\n  annotations:\n  name: a",
        "metadata:\n  annotations:  # none yet\n    # a: b\n  name: a",
        "metadata:\n  annotations: ~",
        "'metadata':\n  creationTimestamp: null",
    ],
)
@pytest.mark.parametrize(
    "scheduler", ["", "  schedulerName:\n", "  schedulerName: 'default-scheduler' # old\n"]
)
def test_it_writes_into_whatever_stands_there(metadata, scheduler):
    text = f"kind: Pod\n{metadata}\nspec:\n{scheduler}  containers: {GPU}\n"

    result = annotated(text)

    assert pods_in(result) == [(ENGINE, "firstdone")]
    assert result.count("#") == text.count("#")


@pytest.mark.parametrize("indent", [None, 2, 4, "\t"])
def test_json_stays_json_in_its_own_layout(indent):
    pod = {"kind": "Pod", "metadata": {"name": "é🌙"}, "spec": {"containers": yaml.safe_load(GPU)}}
    before = json.dumps({"kind": "List", "items": [pod]}, indent=indent, ensure_ascii=not indent)
    pod["metadata"]["annotations"], pod["spec"]["schedulerName"] = ENGINE, "firstdone"

    assert annotated(before) == json.dumps(
        {"kind": "List", "items": [pod]}, indent=indent, ensure_ascii=not indent
    )


POD = f"{{spec: {{containers: {GPU}}}}}"
PLAIN = "{spec: {containers: [{image: redis}]}}"


@pytest.mark.parametrize(
    ("head", "spec", "gpu_pods", "others"),
    [
        ("kind: Deployment", f"template: {POD}", 1, 0),
        ("kind: JobSet", f"replicatedJobs:\n  - template: {{spec: {{template: {POD}}}}}", 1, 0),
        (
            "kind: PyTorchJob",
            f"pytorchReplicaSpecs: {{A: {{template: {POD}}}, B: {{template: {POD}}}}}",
            2,
            0,
        ),
        ("kind: LeaderWorkerSet", f"leaderWorkerTemplate: {{workerTemplate: {POD}}}", 1, 0),
        (
            "kind: RayJob",
            f"rayClusterSpec:\n    workerGroupSpecs: [{{template: {POD}}}]\n  submitterPodTemplate: {PLAIN}",
            1,
            1,
        ),
        (
            "kind: Workflow",
            f"templates:\n  - name: a\n    container: {GPU[1:-1]}\n  - name: b\n    script: {{image: py}}",
            1,
            1,
        ),
    ],
    ids=lambda value: value if str(value).startswith("kind") else "",
)
def test_each_template_with_a_gpu_is_annotated_and_no_other(head, spec, gpu_pods, others):
    result = annotated(f"{head}\nmetadata: {{name: a}}\nspec:\n  {spec}\n")

    assert pods_in(result) == [(ENGINE, "firstdone")] * gpu_pods + [({}, None)] * others
    assert yaml.safe_load(result)["metadata"] == {"name": "a"}


class TestAnchors:
    ROLES = "kind: PyTorchJob\nmetadata:\n  annotations: &notes {team: a}\nspec:\n  pytorchReplicaSpecs:\n"

    @pytest.mark.parametrize("worker", ["*master", "{<<: *master, replicas: 3}", "{template: *pod}"])
    def test_a_template_that_is_shared_is_changed_once(self, worker):
        result = annotated(
            f"{self.ROLES}    Master: &master\n      template: &pod {POD}\n    Worker: {worker}\n"
        )

        assert pods_in(result) == [(ENGINE, "firstdone")] * 2
        assert result.endswith(f"    Worker: {worker}\n")

    def test_annotations_shared_with_the_workload_do_not_reach_it(self):
        template = f"        metadata:\n          annotations: *notes\n        spec: {{containers: {GPU}}}\n"

        result = annotated(f"{self.ROLES}    Worker:\n      template:\n{template}")

        assert pods_in(result) == [({"team": "a"} | ENGINE, "firstdone")]
        assert yaml.safe_load(result)["metadata"] == {"annotations": {"team": "a"}}
        assert "<<: *notes" in result

    def test_a_pod_that_is_left_alone_gains_nothing_through_an_alias(self):
        master = f"    Master: {{template: {{metadata: &meta {{labels: {{a: b}}}}, {POD[1:]}}}\n"
        worker = f"    Worker: {{template: {{metadata: *meta, {PLAIN[1:]}}}\n"

        assert pods_in(annotated(self.ROLES + master + worker)) == [(ENGINE, "firstdone"), ({}, None)]

    def test_what_cannot_be_changed_alone_is_refused(self):
        result = run("-f", "-", text=f"kind: Job\nspec:\n  template: &pod {POD}\nstatus: *pod\n")

        assert (result.exit_code, result.stdout) == (2, "")
        assert "anchor" in result.stderr


TEXT = st.text("a1 \n'\":#-é🌙\\", max_size=6) | st.sampled_from(
    ["true", "no", "y", "1e3", "12", "0x1f", "a: b", "a #b", "<<", '{"a":1}']
)


@settings(max_examples=150)
@given(
    old=st.dictionaries(st.sampled_from("abc"), TEXT),
    new=st.dictionaries(st.sampled_from("cde"), TEXT, min_size=1),
    style=st.sampled_from([None, "'", '"', "|", ">"]),
    flow=st.sampled_from([None, True, False]),
    width=st.sampled_from([10, 80]),
)
def test_any_text_can_be_added_to_any_style_and_stays_text(old, new, style, flow, width):
    text = yaml.dump({"top": old, "z": "last"}, default_style=style, default_flow_style=flow, width=width)
    [wanted] = read_yaml(text)
    wanted["top"] = wanted["top"] | new

    assert yaml.safe_load(spliced(text, [wanted])) == {"top": old | new, "z": "last"}


class TestWriting:
    @pytest.fixture
    def path(self, tmp_path):
        (tmp_path / "job.yaml").write_text(job())
        return tmp_path / "job.yaml"

    def test_without_write_the_file_is_untouched(self, path):
        assert "schedulerName" in run("-f", path, "--offline").stdout
        assert path.read_text() == job()

    @pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
    def test_the_file_keeps_its_encoding_its_mode_and_the_link_to_it(self, path, encoding):
        path.write_bytes(BEFORE.encode(encoding))
        path.chmod(0o640)
        (link := path.with_name("link.yaml")).symlink_to(path)

        result = run("-f", link, "--write", "--offline")

        assert (result.exit_code, result.stdout, path.read_bytes()) == (0, "", AFTER.encode(encoding))
        assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
        assert set(path.parent.iterdir()) == {path, link}

    def test_a_second_run_does_not_touch_the_file(self, path):
        run("-f", path, "--write", "--offline")
        before = path.stat()

        assert "nothing to change" in run("-f", path, "--write", "--offline").stderr
        assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)

    def test_a_full_disk_loses_nothing(self, path, monkeypatch):
        def fail(descriptor):
            raise OSError(28, "No space left on device")

        monkeypatch.setattr(os, "fsync", fail)
        result = run("-f", path, "--write", "--offline")

        assert (result.exit_code, path.read_text(), list(path.parent.iterdir())) == (2, job(), [path])
        assert "No space left" in result.stderr

    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            ("", "no Kubernetes object"),
            ("kind: Job\nspec: [", "line 3"),
            ("kind: Job\nmetadata:\n  name: {{ .Release.Name }}\n", "line 3"),
            ("replicas: 3\n", "no `kind`"),
            (job(tokens="many"), "firstdone.dev/tokens is 'many'"),
            (
                f"kind: Job\nspec:\n  template:\n    metadata: none\n    spec: {{containers: {GPU}}}",
                "not a mapping",
            ),
            ('{"kind": "Pod"}\n{"kind": "Pod"}', "cannot read"),
        ],
        ids=lambda value: value[:24],
    )
    def test_one_bad_file_is_named_and_none_is_changed(self, path, text, cause):
        (bad := path.with_name("bad.yaml")).write_text(text)

        result = run("-f", path, "-f", bad, "--write", "--offline")

        assert (result.exit_code, path.read_text(), bad.read_text()) == (2, job(), text)
        assert cause in result.stderr.splitlines()[-1]

    def test_only_lines_are_added_to_a_usual_job(self):
        changes = difflib.ndiff(job().splitlines(), annotated(job()).splitlines())

        assert [line[2:] for line in changes if line[0] != " "] == [
            "    metadata:",
            "      annotations:",
            "        firstdone.dev/model: Qwen/Qwen3-14B",
            "        firstdone.dev/engine: vllm",
            "        firstdone.dev/model-size: 28.8G",
            '        firstdone.dev/model-size-guessed: "true"',
            "      schedulerName: firstdone",
        ]
