import pytest

from firstdone.models.names import known_as, model_key, without_credentials

SNAPSHOT = "/root/.cache/huggingface/hub/models--Org--Chat/snapshots/b968826d"


@pytest.mark.parametrize(
    "name",
    ["Org/Chat", "/models/org/chat", "/mnt/models/org/chat/", "./org/chat", "/nvme/org//chat", SNAPSHOT],
)
def test_a_path_a_snapshot_and_a_hubs_name_are_one_model(name):
    assert model_key(name) == "org/chat"


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        ("/srv/team/org/chat", "org/chat"),
        ("/models/other/chat", "other/chat"),
        ("/models/chat", "chat"),
        ("/models/nvme/chat", "chat"),
        ("/models/big/Chat-Q8_0-00001-of-00002.gguf", "chat-q8_0"),
        (f"{SNAPSHOT}/chat-Q4_K_M.gguf", "org/chat:q4_k_m"),
    ],
)
def test_a_path_is_known_by_the_longest_ending_that_is_listed(name, listed):
    assert known_as(name, {"chat", "org/chat", "other/chat", "chat-q8_0", "org/chat:q4_k_m"}) == listed


@pytest.mark.parametrize("name", ["other/chat", "/models/other/chat", "/models/chat", "chat"])
def test_models_with_the_same_last_part_stay_apart(name):
    assert known_as(name, {"org/chat"}) != "org/chat"


@pytest.mark.parametrize(
    ("name", "clean"),
    [
        ("https://reader:hunter2@host/m.gguf", "https://host/m.gguf"),
        ("https://hunter2@host:8443/m.gguf", "https://host:8443/m.gguf"),
        ("s3://id:12/hun@ter2@bucket/m", "s3://bucket/m"),
        ("s3://id:hun/ter2@bucket", "s3://bucket"),
        ("reader:hunter2@host/org/m", "host/org/m"),
        ("https://me:hunter2@host/org/m@v2", "https://host/org/m@v2"),
        ("https://host/m.gguf?X-Amz-Signature=hunter2&X-Amz-Expires=60", "https://host/m.gguf"),
        ("https://host/get?token=hunter2&id=7", "https://host/get?id=7"),
        ("https://host/m.gguf?hunter2", "https://host/m.gguf"),
        ("https://host/m.gguf#token=hunter2", "https://host/m.gguf"),
        ("az://box/m;AccountKey=hunter2", "az://box/m"),
        ("https://me@example.com:hun/ter2@host/m", "https://host/m"),
        ("//reader:hunter2@host/m", "//host/m"),
        ("reader:hunter2@models.example.com", "models.example.com"),
        ("a=s3://i:hunter2@b/m,s3://j:hunter2@c/n", "a=s3://b/m,s3://c/n"),
        *((each, each) for each in ("hf://org/m@v2", "oci://host:5000/m@sha256:0a", "qwen3:8b", "why?")),
    ],
)
def test_a_name_loses_its_credentials_and_nothing_else(name, clean):
    assert without_credentials(name) == without_credentials(clean) == clean
