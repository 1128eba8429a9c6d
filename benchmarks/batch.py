"""What a batch costs, against a loopback server that answers at once.

python benchmarks/batch.py speed [ROWS]             # beside instructor, which must be installed
python benchmarks/batch.py growth csv|jsonl [ROWS]  # surefit run on a tenth of ROWS, then on all
python benchmarks/batch.py ray [ROWS]               # what the parts that do not scale out spend on a row
"""

import asyncio
import csv
import json
import multiprocessing
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, Field

CONCURRENCY, ROUNDS = 32, 9
ANSWER = json.dumps({"city": "杭州", "weather": "多云", "temperature": 23.5}, ensure_ascii=False)


class Weather(BaseModel):
    city: str = Field(description="City name")
    weather: str = Field(description="The sky, in a word")
    temperature: float = Field(gt=-100, lt=100, description="Degrees Celsius")


def response(message):
    choice = {"index": 0, "message": {"role": "assistant", "content": None, **message}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 150, "completion_tokens": 25, "total_tokens": 175}
    body = {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}
    data = json.dumps(body).encode()
    return b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(data), data)


AS_TEXT = response({"content": ANSWER})
AS_CALL = response(
    {"tool_calls": [{"id": "1", "type": "function", "function": {"name": "Weather", "arguments": ANSWER}}]}
)


class Server(asyncio.Protocol):
    """As little as can answer, so that the clients are what is measured."""

    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, found, body = self.received.partition(b"\r\n\r\n")
        if found and len(body) == int(re.search(rb"(?i)content-length: (\d+)", head)[1]):
            self.received = b""
            self.transport.write(AS_CALL if b'"tools"' in body else AS_TEXT)


def serve(listener):
    async def forever():
        server = await asyncio.get_running_loop().create_server(Server, sock=listener)
        await server.serve_forever()

    asyncio.run(forever())


@contextmanager
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.Process(target=serve, args=(listener,), daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            process.terminate()


def write_rows(path, count):
    rows = (
        {"id": f"r{n}", "text": f"第{n}条：杭州今天多云，23.5度，东南风三级，傍晚可能有小雨。"} for n in range(count)
    )
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, ["id", "text"])
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return path


def count_lines(path):
    with path.open("rb") as file:
        return sum(1 for _ in file)


def with_surefit(url):
    from surefit import Extractor, run_batch

    extractor = Extractor(Weather, "compatible:m", base_url=url)

    def job(source, out):
        run_batch(extractor, source, ledger=out.with_suffix(".db"), concurrency=CONCURRENCY).write(out)

    return job


def with_instructor(url):
    import instructor
    import openai

    async def work(client, rows, file):
        for row in rows:
            messages = [{"role": "user", "content": row["text"]}]
            value = await client.chat.completions.create(model="m", response_model=Weather, messages=messages)
            file.write(value.model_dump_json() + "\n")

    async def job(source, out):
        async with openai.AsyncOpenAI(base_url=url, api_key="none") as plain:
            client = instructor.from_openai(plain)
            with source.open(encoding="utf-8") as lines, out.open("w", encoding="utf-8") as file:
                rows = map(json.loads, lines)
                await asyncio.gather(*(work(client, rows, file) for _ in range(CONCURRENCY)))

    return lambda source, out: asyncio.run(job(source, out))


def timed(prepare, url, folder, count):
    """Wall and CPU seconds from file to file, after a few rows have paid for the imports."""
    job, out = prepare(url), folder / f"{prepare.__name__}.jsonl"
    job(write_rows(folder / "few.jsonl", 50), folder / "warm.jsonl")
    source = write_rows(folder / "rows.jsonl", count)
    wall, cpu = time.perf_counter(), time.process_time()
    job(source, out)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    assert count_lines(out) == count
    return wall, cpu


def speed(url, folder, count=10_000):
    """The sides take turns, each round in fresh processes, so that both meet the same noise."""
    count, sides = int(count), {"surefit, ledger on": with_surefit, "instructor, no ledger": with_instructor}
    times = {name: [] for name in sides}
    for _ in range(ROUNDS):
        for name, prepare in sides.items():
            with ProcessPoolExecutor(1) as fresh, tempfile.TemporaryDirectory(dir=folder) as empty:
                times[name].append(fresh.submit(timed, prepare, url, Path(empty), count).result())
    for name, rounds in times.items():
        wall, cpu = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name:22} {count / wall:7,.0f} rows/s {1000 * cpu / count:6.2f} ms of CPU a row")
    ratios = [theirs / ours for (ours, _), (theirs, _) in zip(*times.values(), strict=True)]
    print(f"ratio of rows a second: {statistics.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})")


def growth(url, folder, extension, most=1_000_000):
    (schema := folder / "weather.json").write_text(json.dumps(Weather.model_json_schema()))
    times = []
    for count in int(most) // 10, int(most):
        source = write_rows(folder / f"rows.{extension}", count)
        out, ledger = folder / f"out.{extension}", folder / f"{count}.db"
        command = [sys.executable, "-m", "surefit", "run", source, "--schema", schema, "--out", out, "--ledger", ledger]
        command += ["--model", "compatible:m", "--base-url", url, "--concurrency", str(CONCURRENCY)]
        started = time.perf_counter()
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
        assert process.returncode == 0 and count_lines(out) == count + (extension == "csv")
        print(
            f"{extension} {count:9,} rows: wall {wall:6.1f} s, CPU {cpu:6.1f} s, "
            f"peak {usage.ru_maxrss / 1024:.0f} MB, ledger {ledger.stat().st_size / 2**20:,.0f} MB",
            flush=True,
        )
        times.append((wall, cpu))
    print(
        f"ten times the rows: {times[1][0] / times[0][0]:.1f} by wall time, {times[1][1] / times[0][1]:.1f} by CPU time"
    )


def on_ray(url, folder, count=20_000):
    from surefit import Extractor, run_batch
    from surefit.ray import RayEngine, connected

    import psutil  # isort: skip (Ray brings its own)

    def note_gate(tally):
        for child in psutil.Process().children(recursive=True) if not gates else ():
            with suppress(psutil.Error):
                if "ray::Gate" in "".join(child.cmdline()):
                    gates.append(child)
        with suppress(psutil.Error):
            gate_times.extend((tally.done, sum(gate.cpu_times()[:2])) for gate in gates if tally.done)

    count, gates, gate_times = int(count), [], []
    extractor, source = Extractor(Weather, "compatible:m", base_url=url), write_rows(folder / "rows.csv", count)
    with connected():
        wall, cpu = time.perf_counter(), time.process_time()
        options = {"ledger": folder / "ray.db", "concurrency": CONCURRENCY, "on_progress": note_gate}
        assert run_batch(extractor, source, engine=RayEngine(2), **options).write(folder / "out.csv")[0].rows == count
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    (rows_before, before), (rows_after, after) = gate_times[0], gate_times[-1]
    print(f"two workers: {count / wall:,.0f} rows/s")
    print(f"driver: {1000 * cpu / count:.2f} ms of CPU a row")
    print(f"gate: {1000 * (after - before) / (rows_after - rows_before):.2f} ms of CPU a request")


if __name__ == "__main__":
    part, *arguments = sys.argv[1:] or ["speed"]
    with server() as url, tempfile.TemporaryDirectory() as folder:
        {"speed": speed, "growth": growth, "ray": on_ray}[part](url, Path(folder), *arguments)
