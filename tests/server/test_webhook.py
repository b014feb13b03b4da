"""Pods that the cluster's own scheduler serves only under a feature gate, which no test's API server has."""

import time

import pytest
from starlette.testclient import TestClient

from firstdone.cache.cache import Cache
from firstdone.scheduler.settings import Settings
from firstdone.server.webhook import Webhook
from tests.builders import pod

CLAIMS = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}


def is_routed(route, spec, dra_trouble=None):
    cache = Cache(Settings())
    cache.devices.trouble = lambda: dra_trouble
    client = TestClient(Webhook(cache, None, clock=time.time, leadership=None).app)
    review = {"request": {"uid": "1", "object": pod(spec=spec | {"schedulerName": "default-scheduler"})}}
    answer = client.post(f"/route/{route}", json=review).json()["response"]
    assert answer["allowed"]
    return "patch" in answer


@pytest.mark.parametrize("route", ["gpu", "annotated"])
def test_a_member_of_kubernetes_own_group_stays_with_the_scheduler_that_starts_it_whole(route):
    assert is_routed(route, {})
    assert not is_routed(route, {"schedulingGroup": {"podGroupName": "training"}})
    assert not is_routed(route, {"workloadRef": {"name": "training", "podGroup": "workers"}})


@pytest.mark.parametrize("route", ["gpu", "annotated"])
def test_a_claim_is_routed_only_where_dra_needs_no_gate(route):
    absent = "the cluster does not serve resource.k8s.io/v1/resourceslices"
    assert is_routed(route, CLAIMS) and is_routed(route, {}, absent)
    assert not is_routed(route, CLAIMS, absent)
