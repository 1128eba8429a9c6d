import re

import pytest

from surefit import ContractError
from surefit.review import Queue
from surefit.web import create_app, listen
from tests.review.shop import BAD, run

ROW = "/api/rows/1?token=secret"
OWN = {"Origin": "http://localhost"}
DISMISSAL = {"action": "dismiss", "version": 0, "note": "spam"}


@pytest.fixture
def queue(ledger):
    run(ledger, {1: ("A1", BAD)})
    with Queue(ledger) as queue:
        yield queue


@pytest.fixture
def client(queue):
    return create_app(queue, "secret").test_client()


@pytest.mark.parametrize("host", ["other.test", "localhost.other.test", "127.0.0.1.other.test:80"])
@pytest.mark.parametrize("path", ["/", "/report", "/api/rows", "/static/page.js"])
def test_other_hosts_are_refused(client, host, path):
    assert client.get(f"{path}?token=secret", headers={"Host": host}).status_code == 403


@pytest.mark.parametrize("origin", [None, "null", "http://other.test", "http://localhost:81", "https://localhost"])
def test_other_origins_cannot_decide(client, queue, origin):
    assert client.post(ROW, json=DISMISSAL, headers={"Origin": origin} if origin else {}).status_code == 403
    assert queue.find(1).is_waiting
    assert client.post(ROW, json=DISMISSAL, headers=OWN).status_code == 200
    assert not queue.find(1).is_waiting


@pytest.mark.parametrize("query", ["", "?token=", "?token=secre", "?token=密"])
def test_nothing_is_read_or_decided_without_the_token(client, queue, query):
    rules = [rule for rule in client.application.url_map.iter_rules() if rule.endpoint != "static"]
    for rule in rules:
        path, method = re.sub("<.*?>", "1", rule.rule), "POST" if "POST" in rule.methods else "GET"
        assert client.open(path + query, method=method, json=DISMISSAL, headers=OWN).status_code == 403
    assert len(rules) > 5
    assert queue.find(1).is_waiting


def test_other_origins_cannot_read(client):
    assert client.get("/api/rows?token=secret", headers={"Origin": "http://other.test"}).status_code == 403


def test_the_policy_allows_no_inline_script_and_no_other_source(client):
    with client.get("/?token=secret") as response:
        policy = response.headers["Content-Security-Policy"]
    sources = {source for directive in policy.split(";") for source in directive.split()[1:]}
    assert policy.startswith("default-src 'none'")
    assert sources == {"'none'", "'self'", "'script'"}
    assert "sandbox" in client.get("/report?token=secret").headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/api/rows/1", [], 400),
        ("/api/rows/1", DISMISSAL | {"note": ""}, 400),
        ("/api/rows/1", DISMISSAL | {"version": -1}, 400),
        ("/api/rows/1", DISMISSAL | {"version": 5}, 404),
        ("/api/rows/" + "9" * 12, DISMISSAL, 404),
        ("/api/rows/1", {"action": "resolve", "version": 0, "value": {"price": "NaN"}}, 422),
    ],
)
def test_a_bad_request_gets_a_message(client, queue, path, body, status):
    response = client.post(f"{path}?token=secret", json=body, headers=OWN)
    assert (response.status_code, bool(response.json["message"])) == (status, True)
    assert queue.find(1).is_waiting


def test_it_listens_on_loopback_and_names_a_port_in_use(queue):
    server, _ = listen(queue)
    with server:
        assert server.socket.getsockname() == ("127.0.0.1", server.port)
        with pytest.raises(ContractError, match="--port"):
            listen(queue, server.port)


KEY, SERVE_KEY = "the-key-of-the-page", "the-key-of-the-gateway"
REMOTE = {"Host": "review.test:8080", "Origin": "http://review.test:8080"}


@pytest.mark.parametrize("key", ["", "short", SERVE_KEY])
@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "review.test"])
def test_off_loopback_it_needs_a_key_of_its_own(queue, monkeypatch, host, key):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("It listened."))
    monkeypatch.setenv("SUREFIT_SERVE_KEY", SERVE_KEY)
    monkeypatch.setenv("SUREFIT_UI_KEY", key)
    with pytest.raises(ContractError, match="SUREFIT_UI_KEY"):
        listen(queue, host=host)


def test_only_the_pages_own_key_opens_it(queue, monkeypatch):
    monkeypatch.setenv("SUREFIT_SERVE_KEY", SERVE_KEY)
    monkeypatch.setenv("SUREFIT_UI_KEY", KEY)
    client = create_app(queue, "secret", "0.0.0.0").test_client()
    for wrong in ("", SERVE_KEY):
        headers = REMOTE | {"Authorization": f"Bearer {wrong}"}
        assert client.get(f"/api/rows?token={wrong}", headers=headers).status_code == 403
        assert client.post("/", data={"key": wrong}, headers=headers).status_code == 403
    assert client.post("/", data={"key": KEY}, headers=REMOTE).location == "?token=secret"
    assert client.post(ROW, json=DISMISSAL, headers=REMOTE | {"Origin": "http://other.test"}).status_code == 403
    assert client.post(ROW, json=DISMISSAL, headers=REMOTE).status_code == 200
