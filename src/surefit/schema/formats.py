"""How the values of each `format` are written, for prompts, feedback and forms."""

from typing import NamedTuple


class FormatHint(NamedTuple):
    placeholder: str
    phrase: str

    @property
    def sentence(self) -> str:
        return f"{self.phrase[0].upper()}{self.phrase[1:]}."


FORMAT_HINTS = {
    "date": FormatHint("YYYY-MM-DD", "a date, YYYY-MM-DD"),
    "time": FormatHint("hh:mm:ss+08:00", "a time with its offset, HH:MM:SS+HH:MM"),
    "date-time": FormatHint("YYYY-MM-DDThh:mm:ss+08:00", "a date and time with its offset, YYYY-MM-DDTHH:MM:SS+HH:MM"),
    "iso-time": FormatHint("hh:mm:ss", "a time, HH:MM:SS; an offset only if known"),
    "iso-date-time": FormatHint("YYYY-MM-DDThh:mm:ss", "a date and time, YYYY-MM-DDTHH:MM:SS; an offset only if known"),
    "duration": FormatHint("PT1H30M", "an ISO 8601 duration, such as PT1H30M"),
    "decimal": FormatHint("", "a decimal number"),
    "email": FormatHint("name@example.com", "an email address"),
}
