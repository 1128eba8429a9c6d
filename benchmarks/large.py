"""What patching and continuing cost, in a simulated model's output, and what they do on a real one.

usage: python benchmarks/large.py simulated | trustcall | real MODEL [BASE_URL]

A token is four characters of what the simulated model writes. `trustcall` needs that package.
"""

import json
import logging
import random
import sys
import time
from pathlib import Path

from pydantic import BaseModel, Field

sys.path.insert(0, str(Path(__file__).parents[1]))


class Line(BaseModel):
    name: str
    count: int = Field(ge=0)


class Order(BaseModel):
    shop: str
    items: list[Line]
    total: int


def order(size):
    items = [{"name": f"Article {number:04} from the catalogue", "count": number % 7} for number in range(size)]
    return {"shop": "Corner shop", "items": items, "total": sum(item["count"] for item in items)}


def measure(name, ask, size, wrong, calls=1, cut=None):
    """`wrong` is how many items of a whole answer are spoilt, and the chance that any item is, in a patch too."""
    right, rng, ended, written, started = order(size), random.Random(1), 0, 0, time.process_time()
    for _ in range(calls):
        value, characters = ask(right, rng, *wrong, cut)
        ended, written = ended + (value == right), written + characters
    share, seconds = written / calls / len(json.dumps(right)), (time.process_time() - started) / calls
    print(
        f"{name}: {ended} of {calls} right, {share:.3f} of one answer's output, {seconds * 1000:.0f} ms of CPU a call"
    )


def spoilt(size, rng, count, rate):
    return set(rng.sample(range(size), count)) | {index for index in range(size) if rng.random() < rate}


def with_surefit(right, rng, count, rate, cut):
    from surefit import Extractor
    from tests.large.support import Clerk

    class Slipping(Clerk):
        def send(self, request):
            is_whole = "not accepted" not in request.messages[-1].content
            self.spoils = spoilt(len(right["items"]), rng, count * is_whole, rate).__contains__
            return super().send(request)

    model = Slipping(right, cut=lambda: cut)
    outcome = Extractor(Order, model, fallback=lambda _: order(0))("An order.")
    return outcome.value.model_dump(), model.written


def with_trustcall(right, rng, count, rate, cut):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from trustcall import create_extractor

    wrong, written = set(), []

    class Slipping(BaseChatModel):
        _llm_type = "slipping"

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *others, **options):
            def item(index):
                return right["items"][index] | ({"count": -1} if index in wrong else {})

            if not written:
                wrong.update(spoilt(len(right["items"]), rng, count, rate))
                name, arguments = "Order", right | {"items": list(map(item, range(len(right["items"]))))}
            else:
                asked = sorted(wrong)
                wrong.difference_update([index for index in asked if rng.random() >= rate])
                patches = [{"op": "replace", "path": f"/items/{at}/count", "value": item(at)["count"]} for at in asked]
                name, arguments = "PatchFunctionErrors", {"json_doc_id": "1", "planned_edits": "", "patches": patches}
            written.append(len(json.dumps(arguments)))
            call = {"name": name, "args": arguments, "id": str(len(written))}
            return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=[call]))])

    found = create_extractor(Slipping(), tools=[Order], tool_choice="Order").invoke("An order.")["responses"]
    return found[0].model_dump() if found else None, sum(written)


def real(model, base_url=None):
    """One list that the token limit cuts, and one given answer with two wrong items."""
    from typing import Annotated

    from surefit import Extractor, Quoted

    towns = "Oslo Lima Cairo Delhi Paris Quito Hanoi Dakar Kyoto Perth Turin Porto Leeds Tunis Minsk Accra".split()  # noqa: SIM905
    people = [{"name": f"{name} {town}son", "town": town} for name in ("Ann", "Bob", "Eve") for town in towns]
    contract = {"people": [{"name": Annotated[str, Quoted], "town": Annotated[str, Quoted]}]}
    options = {"base_url": base_url, "instructions": "List every person.", "fallback": lambda _: {"people": []}}
    wrong = [person | {"town": "Atlantis"} if at in (5, 30) else person for at, person in enumerate(people)]
    for name, right, limit, reply in ("cut", people[:12], 80, None), ("patched", people, None, {"people": wrong}):
        text = "\n".join(f"{person['name']} lives in {person['town']}." for person in right)
        outcome = Extractor(contract, model, max_tokens=limit, **options)(text, reply=reply)
        given = (outcome.data if outcome.reason is None else {"people": []})["people"]
        asked = [(each.question.kind, str(each.reason or "")) for each in outcome.attempts]
        found = sum(each in right for each in given)
        print(f"{name}: {outcome.status}, {found} right of {len(given)} given and {len(right)} wanted; {asked}")


if __name__ == "__main__":
    logging.disable(logging.ERROR)
    if sys.argv[1] == "real":
        real(*sys.argv[2:])
    else:
        ask = with_surefit if sys.argv[1] == "simulated" else with_trustcall
        ask(order(2), random.Random(), 0, 0, None)
        measure("300 items, two wrong", ask, 300, (2, 0), calls=20)
        measure("200 items, 1% wrong", ask, 200, (0, 0.01), calls=500)
        if ask is with_surefit:
            measure("2,434 items, cut every 4,000 tokens", ask, 2434, (0, 0), cut=16_000)
            measure("12,170 items, likewise", ask, 12_170, (0, 0), cut=16_000)
