"""What a batch costs, against a loopback server that answers at once.

python benchmarks/batch.py speed [ROWS]             # beside instructor, which must be installed
python benchmarks/batch.py growth csv|jsonl [ROWS]  # surefit run on a tenth of ROWS, then on all
python benchmarks/batch.py ray [ROWS]               # what the parts that do not scale out spend on a row
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

from instant import Weather, server, write_rows

CONCURRENCY, ROUNDS = 32, 5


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


def speed(url, folder, count=3000):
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
    for place, title in enumerate(["ratio of rows a second", "ratio of CPU"]):
        ratios = [theirs[place] / ours[place] for ours, theirs in zip(*times.values(), strict=True)]
        print(f"{title}: {statistics.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})")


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

    def note_limiter(tally):
        for child in psutil.Process().children(recursive=True) if not limiters else ():
            with suppress(psutil.Error):
                if "ray::RateLimiter" in "".join(child.cmdline()):
                    limiters.append(child)
        with suppress(psutil.Error):
            limiter_times.extend((tally.done, sum(limiter.cpu_times()[:2])) for limiter in limiters if tally.done)

    count, limiters, limiter_times = int(count), [], []
    extractor, source = Extractor(Weather, "compatible:m", base_url=url), write_rows(folder / "rows.csv", count)
    with connected():
        wall, cpu = time.perf_counter(), time.process_time()
        options = {"ledger": folder / "ray.db", "concurrency": CONCURRENCY, "on_progress": note_limiter}
        assert run_batch(extractor, source, engine=RayEngine(2), **options).write(folder / "out.csv")[0].rows == count
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    (rows_before, before), (rows_after, after) = limiter_times[0], limiter_times[-1]
    print(f"two workers: {count / wall:,.0f} rows/s")
    print(f"driver: {1000 * cpu / count:.2f} ms of CPU a row")
    print(f"limiter: {1000 * (after - before) / (rows_after - rows_before):.2f} ms of CPU a request")


if __name__ == "__main__":
    part, *arguments = sys.argv[1:] or ["speed"]
    with server() as url, tempfile.TemporaryDirectory() as folder:
        {"speed": speed, "growth": growth, "ray": on_ray}[part](url, Path(folder), *arguments)
