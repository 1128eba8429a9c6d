"""A cell that says what a row's value should be."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from surefit.base.errors import ContractError, ParseError
from surefit.base.jsontext import Json, show
from surefit.contract import Contract
from surefit.exchange.outcome import NO_VALUE
from surefit.reader import read
from surefit.schema import field_tree
from surefit.tables.columns import Column
from surefit.tables.layout import column_for


def read_label(cell: Json, contract: Contract[Any], name: str = "the label") -> Json:
    """The JSON in a cell, which need not be valid. Where the contract has one field, the cell may hold that alone.

    A blank cell gives NO_VALUE. Null is a label: it says that no answer is right. An error calls the cell `name`.
    """
    if isinstance(cell, str) and not (cell := cell.strip()):
        return NO_VALUE
    is_whole = cell in (None, "null") or isinstance(cell, dict) or (isinstance(cell, str) and cell.startswith("{"))
    if not is_whole and (column := _only_column(contract)):
        return _plain(cell, column, contract, name)
    if not isinstance(cell, str):
        return cell
    try:
        data = read_json(cell, contract)
    except ParseError as error:
        if contract.fits(cell):
            return cell
        raise ContractError(f"{name} is not JSON ({error})") from None
    return cell if data is not None and contract.fits(cell) and not contract.fits(data) else data


def read_json(text: str, contract: Contract[Any]) -> Json:
    """The reader also takes a dict as Python prints it, which is how pandas saves one."""
    return read(text, accepts=contract.fits, exact=contract.exact).data


@lru_cache(8)
def _only_column(contract: Contract[Any]) -> Column | None:
    fields = list(field_tree(contract.outline).fields.values())
    return column_for(fields[0], fields[0].key, exact=contract.exact) if len(fields) == 1 else None


def _plain(cell: Json, column: Column, contract: Contract[Any], name: str) -> Json:
    readings = [column.read(cell), cell]
    if isinstance(cell, str):
        choices = column.field.choices if column.field else []
        alike = [each for each in choices if isinstance(each, str) and each.casefold() == cell.casefold()]
        readings += alike if len(alike) == 1 else []
        with suppress(ParseError):
            if cell[0] + cell[-1] in ('""', "[]"):
                readings.insert(0, read(cell, accepts=lambda data: True, exact=contract.exact).data)
    for reading in readings:
        if contract.fits(label := {column.name: reading}):
            return label
    raise ContractError(f"{name} is neither a JSON object nor a valid {column.name}: {show(cell)}")
