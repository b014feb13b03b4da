import pytest

from firstdone.models.names import known_as, model_key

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
