"""An agent that tracks parcels. The answer's values must stand in what its tool returned.

usage: python examples/agent/run.py [MODEL]
"""

import json
import sys
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from surefit import Agent, Quoted, ToolError, run_batch

HERE = Path(__file__).parent
ORDERS = json.loads((HERE / "orders.json").read_text("utf-8"))
INSTRUCTIONS = (
    "You track parcels. First use the tool track_order. Then answer with the city and days_left from its result."
)


class Whereabouts(BaseModel):
    city: Annotated[str, Quoted] = Field(description="The city in the tool's result")
    days_left: Annotated[int, Quoted] = Field(ge=0, lt=100, description="The days left in the tool's result")


def track_order(order_id: Annotated[str, Quoted, Field(description="A letter and four digits")]) -> dict:
    """Look up where an order is."""
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}.")
    return ORDERS[order_id]


def main(model="local:HuggingFaceTB/SmolLM2-1.7B-Instruct"):
    agent = Agent(Whereabouts, model, tools=[track_order], instructions=INSTRUCTIONS, max_steps=4)
    rows = [json.loads(line) for line in (HERE / "rows.jsonl").read_text("utf-8").splitlines()]
    batch = run_batch(agent, rows)
    print(batch.report())
    answered = [(row, outcome) for row, outcome in zip(rows, batch, strict=True) if outcome.has_value]
    right = sum(outcome.value.model_dump() == row["expected"] for row, outcome in answered)
    print(f"{right} of the {len(answered)} answers are the expected ones.")


if __name__ == "__main__":
    main(*sys.argv[1:])
