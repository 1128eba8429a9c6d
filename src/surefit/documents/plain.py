"""Text files."""

from io import BytesIO

from surefit.base.errors import ContractError
from surefit.documents.pages import Document, Unreadable
from surefit.tables.text import decoded


def read(data: bytes, password: str | None) -> Document:
    try:
        with decoded(BytesIO(data), "the file", None, newline=None) as stream:
            text = stream.read()
    except ContractError as error:
        raise Unreadable(str(error)) from None
    if "\0" in text:
        raise Unreadable("it is no text file. Give its name the extension of its kind, such as .pdf")
    return Document(text)
