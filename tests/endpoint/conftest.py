import logging

import pytest

from tests.support.endpoint import KEY, running_endpoint


@pytest.fixture(autouse=True)
def no_endpoint_of_the_users(monkeypatch, tmp_path):
    """No test may reach an endpoint that the environment names, or fill the user's cache."""
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("DENSEJUDGE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def endpoint(no_endpoint_of_the_users, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "densejudge")
    monkeypatch.setattr(logging.getLogger("densejudge"), "propagate", True)
    with running_endpoint() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield server
