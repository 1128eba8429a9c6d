"""A caller's type comes back as that type."""

import subprocess
import sys

PROGRAM = """
from typing import Annotated, Any, assert_type
from pydantic import BaseModel
from surefit import Agent, Contract, Extractor, Outcome, Quoted, parse

class Weather(BaseModel):
    city: Annotated[str, Quoted]

def warm(weather: Weather) -> None: ...

extract = Extractor(Weather, "openai:m", retries=1)
assert_type(extract("x").value, Weather)
assert_type(Extractor(Contract(Weather, checks=[warm]), lambda messages: "")("x").value, Weather)
assert_type(Extractor(list[Weather], ["openai:m", "local:m"])("x").value, list[Weather])
assert_type(Extractor({"price": float}, "openai:m")("x").value, Any)
assert_type(Agent(Weather, "openai:m", tools=[warm])("x").value, Weather)
assert_type(parse("x", Weather).value, Weather)

async def main() -> None:
    assert_type(await extract.acall("x"), Outcome[Weather])
"""


def test_a_type_checker_sees_the_contracts_type(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    done = subprocess.run([sys.executable, "-m", "mypy", tmp_path / "program.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
