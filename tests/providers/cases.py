"""The contract and the models that these tests share."""

from pydantic import BaseModel

from surefit.exchange import Message, Mode, Request, Tool


class Weather(BaseModel):
    city: str
    temperature: float


TEXT = "杭州今天多云，23度"
GOOD = '{"city": "杭州", "temperature": 23}'
BAD = '{"city": "杭州", "temperature": "warm"}'
VALUE = Weather(city="杭州", temperature=23)

WIRES = {
    "chat": "deepseek:deepseek-flash",
    "responses": "openai-responses:gpt-5.5",
    "anthropic": "anthropic:claude-haiku-4-5",
    "gemini": "gemini:gemini-3.5-flash",
    "ollama": "ollama:smol",
}


def request(endpoint, mode=Mode.PROMPT, text=TEXT, max_tokens=1000):
    form = endpoint.form(mode, Weather.model_json_schema())
    messages = Message("system", "Reply in JSON."), Message("user", text)
    return Request(messages, Tool("final_answer", "The answer.", form), max_tokens)
