"""The gateway's CPU and memory on loopback, in front of a server that answers at once. Linux only.

python benchmarks/gateway.py cpu [--litellm PATH]   CPU for a request, beside a bare proxy and LiteLLM's
python benchmarks/gateway.py memory                 100,000 requests with 10,000 schemas
python benchmarks/gateway.py streams                waves of 1,000 open streams
python benchmarks/gateway.py ollama --upstream URL --model NAME [--tools]
                                                    the weather example on a real model, directly and through it
"""

import argparse
import asyncio
import json
import os
import resource
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from pathlib import Path
from statistics import median

import aiohttp
import instant
from aiohttp import web

KEY = "sk-benchmark-key-on-loopback-only"
PATH = "/v1/chat/completions"
NO_FETCHING = [
    f"LITELLM_LOCAL_{name}"
    for name in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
]


def body(number, schemas=1):
    schema = instant.Weather.model_json_schema()
    if schemas > 1:
        schema["properties"]["city"]["enum"] = ["杭州", *(f"city {number % schemas} {each}" for each in range(10))]
    format = {"type": "json_schema", "json_schema": {"name": "weather", "schema": schema}}
    return {"model": "m", "messages": [{"role": "user", "content": instant.text(number)}], "response_format": format}


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def surefit(upstream, port, folder):
    arguments = ["--model", "compatible:m", "--base-url", upstream, "--port", port]
    return [sys.executable, "-m", "surefit", "serve", *arguments]


def bare(upstream, port, folder):
    return [sys.executable, Path(__file__).resolve(), "bare", "--upstream", upstream, "--port", port]


def litellm(program):
    def command(upstream, port, folder):
        model = {"model_name": "m", "litellm_params": {"model": "openai/m", "api_base": upstream, "api_key": "none"}}
        config = {"model_list": [model], "general_settings": {"master_key": KEY}}
        (folder / "config.yaml").write_text(json.dumps(config))
        return [program, "--config", "config.yaml", "--host", "127.0.0.1", "--port", port, "--telemetry", "False"]

    return command


async def serve_bare(upstream, port):
    """The floor: aiohttp in and out, with nothing read."""

    async def forward(request):
        async with session.post(f"{upstream}/chat/completions", data=await request.read()) as response:
            return web.Response(body=await response.read(), content_type="application/json")

    async with aiohttp.ClientSession() as session:
        await (runner := web.ServerRunner(web.Server(forward, access_log=None))).setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        await asyncio.Event().wait()


@asynccontextmanager
async def started(command, upstream):
    """Gives a server's pid, and a session with it."""
    port, quiet = free_port(), subprocess.DEVNULL
    environment = os.environ | {"SUREFIT_SERVE_KEY": KEY, "LITELLM_LOG": "ERROR"} | dict.fromkeys(NO_FETCHING, "True")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        arguments = command(upstream, str(port), folder)
        process = stack.enter_context(
            subprocess.Popen(arguments, cwd=folder, env=environment, stdout=quiet, stderr=quiet)
        )
        stack.callback(process.kill)
        while True:
            assert process.poll() is None, f"{arguments} ended"
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            await asyncio.sleep(0.2)
        options = {"headers": {"Authorization": f"Bearer {KEY}"}, "connector": aiohttp.TCPConnector(limit=0)}
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", **options) as session:
            yield process.pid, session


async def load(session, numbers, schemas=1, width=32):
    waiting = iter(numbers)

    async def work():
        for number in waiting:
            async with session.post(PATH, json=body(number, schemas)) as response:
                assert json.loads((await response.json())["choices"][0]["message"]["content"]) == instant.WEATHER

    await asyncio.gather(*(work() for _ in range(width)))


async def cpu(upstream, program, rounds=5):
    """The servers take turns, so that each meets the same noise."""
    commands = {"bare aiohttp proxy": bare, "surefit serve": surefit} | (
        {"LiteLLM": litellm(program)} if program else {}
    )
    async with AsyncExitStack() as stack:
        servers = {name: await stack.enter_async_context(started(each, upstream)) for name, each in commands.items()}
        for width in (1, 32):
            costs = {name: [] for name in servers}
            for _ in range(rounds + 1):
                for name, (pid, session) in servers.items():
                    count, before = 150 if name == "LiteLLM" else 1000, cpu_seconds(pid)
                    await load(session, range(count), width=width)
                    await asyncio.sleep(0.2)  # for the ledger's last write
                    costs[name].append((cpu_seconds(pid) - before) / count * 1000)
            ours = median(costs["surefit serve"][1:])
            for name, (pid, _) in servers.items():
                cost = median(costs[name][1:])
                print(f"{width:2} in flight  {name:20} {cost:6.2f} ms  {cost / ours:5.2f}x  {megabytes(pid):4.0f} MB")


async def memory(upstream):
    async with started(surefit, upstream) as (pid, session):
        for start in range(0, 100_000, 10_000):
            before = cpu_seconds(pid)
            await load(session, range(start, start + 10_000), schemas=10_000)
            print(f"{start + 10_000:7,} requests  {megabytes(pid):5.1f} MB  {(cpu_seconds(pid) - before) / 10:.2f} ms")


async def streams(count=1000):
    finish = asyncio.Event()

    def chunk(delta, **more):
        return f"data: {json.dumps({'choices': [{'delta': delta, **more}]})}\n\n".encode()

    async def slowly(request):
        await (response := web.StreamResponse()).prepare(request)
        await response.write(chunk({"content": "Hello"}))
        await finish.wait()
        await response.write_eof(chunk({"content": "."}, finish_reason="stop"))
        return response

    async def opened(session):
        response = await session.post(PATH, json=body(0) | {"response_format": None, "stream": True})
        await response.content.readuntil(b"Hello")
        return response

    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * count, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    await (runner := web.ServerRunner(web.Server(slowly, access_log=None, handler_cancellation=True))).setup()
    await web.TCPSite(runner, "127.0.0.1", port := free_port(), backlog=count).start()
    async with started(surefit, f"http://127.0.0.1:{port}/v1") as (pid, session):
        print(f"idle  {megabytes(pid):5.1f} MB")
        for wave in range(1, 9):
            finish.clear()
            responses = await asyncio.gather(*(opened(session) for _ in range(count)))
            print(f"wave {wave}, {count:,} streams open  {megabytes(pid):5.1f} MB", flush=True)
            for response in responses[::2]:  # half of the clients leave
                response.close()
            finish.set()
            assert all([(await response.read()).endswith(b"[DONE]\n\n") for response in responses[1::2]])
    await runner.cleanup()


async def ollama(upstream, model, as_tool):
    """OpenAI's SDK validates each reply itself, so a parse failure here is one that a user would meet."""
    import openai
    from pydantic import ValidationError

    from surefit.loading import load_contract

    example = Path(__file__).parents[1] / "examples" / "weather"
    weather = load_contract(f"{example / 'contract.py'}:Weather").spec
    texts = [json.loads(line)["text"] for line in (example / "rows.jsonl").read_text("utf-8").splitlines()]
    schema = json.loads(json.dumps(weather.model_json_schema()).replace('"x-quoted": true', '"x-quoted": false'))
    declared = {"name": "weather", "description": "Record the weather."}
    asked = {"response_format": {"type": "json_schema", "json_schema": declared | {"schema": schema}}}
    if as_tool:
        asked = {
            "tools": [{"type": "function", "function": declared | {"parameters": schema}}],
            "tool_choice": "required",
        }

    def ask(client, text):
        messages = [{"role": "user", "content": f"Give the weather report in this text as JSON: {text}"}]
        try:
            raw = client.chat.completions.with_raw_response.create(
                model=model, messages=messages, max_tokens=150, **asked
            )
            message = raw.parse().choices[0].message
            weather.model_validate_json(message.tool_calls[0].function.arguments if as_tool else message.content)
        except openai.APIStatusError as error:
            return f"fallback ({error.code})" if error.status_code == 422 else f"HTTP {error.status_code}"
        except (ValidationError, TypeError):
            return "parse failure"
        return raw.headers.get("x-surefit-status", "valid")

    def command(upstream, port, folder):
        return [
            sys.executable,
            "-m",
            "surefit",
            "serve",
            "--model",
            f"ollama:{model}",
            "--base-url",
            upstream,
            "--port",
            port,
        ]

    async with started(command, upstream) as (_, session):
        for name, url in {"directly": upstream, "through the gateway": session._base_url}.items():
            client = openai.OpenAI(base_url=f"{str(url).rstrip('/')}/v1", api_key=KEY, max_retries=0)
            print(f"{name}: {dict(Counter(ask(client, text) for text in texts))}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["cpu", "memory", "streams", "ollama", "bare"])
    parser.add_argument("--litellm", help="its program, from an environment of its own")
    parser.add_argument("--upstream", help="Ollama's address")
    parser.add_argument("--model")
    parser.add_argument("--tools", action="store_true", help="ask for a tool call")
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.what == "ollama":
        asyncio.run(ollama(given.upstream, given.model, given.tools))
    elif given.what in ("bare", "streams"):
        asyncio.run(streams() if given.what == "streams" else serve_bare(given.upstream, given.port))
    else:
        with instant.server() as url:
            asyncio.run(cpu(url, given.litellm) if given.what == "cpu" else memory(url))
