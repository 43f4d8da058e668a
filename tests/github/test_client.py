import time
from types import SimpleNamespace

import jsonschema
import pytest

from crosswarp import verbose
from crosswarp.errors import UnavailableError, UsageError
from crosswarp.github import client, refusals
from tests.github import description
from tests.github.repository import ACTIONS
from tests.github.server import TOKEN, Fault
from tests.reports.samples import report

CREATE, LIST = "issues/create", "issues/list-for-repo"


@pytest.fixture
def broken(project):
    return [report(project.commit())]


def test_the_description_refuses_what_github_would():
    operation, _ = description.find("POST", "/repos/a/b/issues")
    for body in ({"body": "no title"}, {"title": "t", "bdoy": ""}):
        with pytest.raises(jsonschema.ValidationError):
            operation.check_request({}, body)
    with pytest.raises(jsonschema.ValidationError):
        operation.reply(201, {"number": "one"})
    with pytest.raises(AssertionError):
        description.find("PUT", "/repos/a/b/issues")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GITHUB_TOKEN", ""),
        ("GITHUB_TOKEN", "two\nlines"),
        ("GITHUB_REPOSITORY", ""),
        ("GITHUB_REPOSITORY", "acme/.."),
        ("GITHUB_API_URL", "ftp://127.0.0.1"),
    ],
)
def test_a_bad_setting_is_named_before_anything_is_sent(server, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=name):
        client.GitHub.from_environment()
    assert not server.requests


@pytest.mark.parametrize("status", [None, 502])
@pytest.mark.parametrize("takes_effect", [False, True])
def test_a_lost_reply_makes_no_second_issue(server, publish, broken, waits, status, takes_effect):
    server.faults = [Fault(CREATE, status, takes_effect=takes_effect)]
    assert publish(broken) == ["opened https://github.invalid/issues/1"]
    assert len(server.issues) == 1
    assert server.requests.count(CREATE) == 2 - takes_effect
    assert waits == [2]


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ([Fault(CREATE, 429, headers={"Retry-After": 7})], [7]),
        ([Fault(CREATE, 403, headers={"Retry-After": 9, "X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1})], [9]),
        ([Fault(CREATE, 403, "You have exceeded a secondary rate limit"), Fault(CREATE, 429)], [60, 120]),
        ([Fault(LIST, 502), Fault(LIST), Fault(LIST, 503)], [2, 4, 8]),
    ],
)
def test_it_backs_off_as_told(server, publish, broken, waits, faults, expected):
    server.faults = list(faults)
    publish(broken)
    assert waits == expected
    assert len(server.issues) == 1


def test_it_waits_for_the_hourly_limit_only_so_long(server, publish, broken, waits, monkeypatch):
    now = int(time.time())
    monkeypatch.setattr(refusals, "time", SimpleNamespace(time=lambda: now))
    for seconds in (300, 3000):
        headers = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": now + seconds}
        server.faults.append(Fault(LIST, 403, "API rate limit exceeded", headers))
    with pytest.raises(UnavailableError, match="try again in 3001 s"):
        publish(broken)
    assert waits == [301]


def test_writes_are_spaced(server, publish, project, waits, monkeypatch):
    monkeypatch.setattr(client, "WRITE_PAUSE", 1000)
    server.faults = [Fault(CREATE, 429, headers={"Retry-After": 1})]
    publish([report(project.commit())])
    assert waits == [1, pytest.approx(1000, abs=100)]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Fault(CREATE, 403, "Resource not accessible by integration"), "needs write access"),
        (Fault(CREATE, 410, "Issues are disabled for this repo"), "Issues are disabled"),
        (Fault(CREATE, 422, f"Validation Failed {TOKEN}"), r"422 Validation Failed \*\*\*"),
    ],
)
def test_a_refusal_is_reported_and_not_repeated(server, publish, broken, waits, fault, message):
    server.faults = [fault]
    with pytest.raises(UnavailableError, match=message):
        publish(broken)
    assert (server.requests.count(CREATE), waits) == (1, [])


def test_it_gives_up_and_the_next_run_carries_on(server, publish, broken):
    server.faults = [Fault(CREATE, takes_effect=True), *(Fault(LIST, 502) for _ in range(client.ATTEMPTS))]
    with pytest.raises(UnavailableError, match="gave up after 5 tries"):
        publish(broken)
    server.faults = [Fault(CREATE, takes_effect=True)]
    publish(broken)
    publish(broken)
    assert len(server.issues) == 1


def test_a_wrong_token_or_repository_says_so(server, publish, broken, monkeypatch):
    monkeypatch.setenv("GITHUB_REPOSITORY", "acme/other")
    with pytest.raises(UnavailableError, match="check GITHUB_REPOSITORY"):
        publish(broken)
    monkeypatch.setenv("GITHUB_TOKEN", "expired")
    with pytest.raises(UnavailableError, match="check the token"):
        publish(broken)


def test_netrc_does_not_replace_the_token(server, publish, broken, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login someone password else\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    publish(broken)
    assert len(server.issues) == 1


def test_it_reads_every_page_but_only_at_its_own_address(server, publish, broken):
    for _ in range(205):
        server.add_issue("another workflow's", "", ACTIONS)
    publish(broken)
    assert publish(broken) == ["updated https://github.invalid/issues/206"]
    assert server.requests.count(LIST) == 6
    server.next_page_at = server.address.replace("127.0.0.1", "localhost")  # the same server, as another origin
    with pytest.raises(UnavailableError, match="not at GITHUB_API_URL"):
        publish(broken)


@pytest.mark.parametrize("login", ["a-person", "an-app[bot]"])
def test_it_finds_its_issues_under_any_account(server, publish, broken, monkeypatch, login):
    server.login = login
    if login.endswith("[bot]"):
        with pytest.raises(UnavailableError, match=r"set CROSSWARP_GITHUB_LOGIN=an-app\[bot\]"):
            publish(broken)
        monkeypatch.setenv("CROSSWARP_GITHUB_LOGIN", login)
    publish(broken)
    publish(broken)
    assert len(server.issues) == 1


def test_verbose_shows_each_request_and_wait_but_never_the_token(server, publish, broken, monkeypatch, capsys):
    monkeypatch.setattr(verbose, "is_enabled", lambda: True)
    server.faults = [Fault(LIST, 502, f"Bad gateway for {TOKEN}"), Fault(CREATE, 429, headers={"Retry-After": 7})]
    publish(broken)
    said = capsys.readouterr().err
    assert said.count(f"verbose: GitHub: POST {server.address}") == 2
    assert said.count("GitHub: answered") == len(server.requests)
    assert "trying again in 2 s" in said
    assert "waiting 7 s for a rate limit" in said
    assert TOKEN not in said
