"""A weather report. The city, the date and the temperature must stand in the text."""

import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from surefit import Quoted


class Weather(BaseModel):
    city: Annotated[str, Quoted] = Field(description="City name")
    date: Annotated[datetime.date, Quoted] = Field(description="The day reported, as YYYY-MM-DD")
    weather: Literal["sunny", "cloudy", "rain", "snow", "fog"] = Field(description="The state of the sky")
    temperature: Annotated[float, Quoted] = Field(gt=-100, lt=100, description="Degrees Celsius")
