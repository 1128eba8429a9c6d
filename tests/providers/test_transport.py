"""HTTP as real servers speak it, against a bare socket."""

import gzip
import socket
import threading
from contextlib import contextmanager

import pytest

from surefit import ProviderError
from surefit.providers import transport
from surefit.providers.client import Collector

ZIPPED = gzip.compress(b"hello", mtime=0)
PLAIN = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello"


@contextmanager
def serving(*responses, closes=False):
    """Gives a URL and the requests' heads. Each response has a connection of its own, and waits for no body."""
    heads, done = [], threading.Event()

    def serve():
        held = []
        for response in responses:
            held.append(connection := listener.accept()[0])
            heads.append(connection.recv(4096).partition(b"\r\n\r\n")[0])
            connection.sendall(response)
            if closes:
                connection.close()
        done.wait()
        for connection in held:
            connection.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1/模型?a=b", heads
        finally:
            done.set()


def post(url, data=b"{}", **headers):
    transport.wait(transport.send("POST", url, headers, data, None, response := Collector()))
    return response.content()


@pytest.mark.parametrize(
    "response",
    [
        PLAIN,
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\n" + PLAIN,
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(ZIPPED), ZIPPED),
        b"HTTP/1.0 200 OK\r\n\r\nhello",
    ],
)
def test_each_framing_gives_the_body(response):
    with serving(response, closes=True) as (url, heads):
        assert post(url) == b"hello"
    first, *lines = heads[0].decode().split("\r\n")
    assert first == "POST /v1/%E6%A8%A1%E5%9E%8B?a=b HTTP/1.1"
    assert f"Host: {url.split('/')[2]}" in lines
    assert [line for line in lines if line.startswith("Content-Length")] == ["Content-Length: 2"]


@pytest.mark.parametrize("response", [b"", b"SSH-2.0\r\n\r\n", PLAIN[:-1]])
def test_what_is_no_whole_response_is_a_lost_connection(response):
    with serving(response, closes=True) as (url, _), pytest.raises(transport.ConnectionLost):
        post(url)


def test_a_connection_that_was_answered_before_the_request_was_whole_is_not_used_again():
    with serving(PLAIN, PLAIN) as (url, heads):
        assert [post(url, b" " * 2**25), post(url), len(heads)] == [b"hello", b"hello", 2]


def test_a_header_cannot_smuggle_another():
    with serving(PLAIN) as (url, heads), pytest.raises(ProviderError, match="line break"):
        post(url, Note="a\r\nAuthorization: other")
    assert not any(heads)
