"""A job's settings, from a job file or from the command line, and the extractor that they describe."""

import os
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeAlias, Unpack, cast, get_args
from urllib.parse import unquote

from surefit.base.errors import ConfigError
from surefit.base.jsontext import dumps
from surefit.contract import Contract
from surefit.decide.call import Default
from surefit.ledger import Ledger
from surefit.loading import load_contract, load_examples
from surefit.runtime.askers import prepare
from surefit.runtime.extractor import Extractor
from surefit.runtime.models import ModelLike, local_source
from surefit.runtime.options import Options
from surefit.tables import read_text

Table: TypeAlias = dict[str, Any]
Section: TypeAlias = tuple[str, ...]
"""A command's words, such as `("review", "list")`. The top of the file is `()`."""

MODEL_KEYS = ("model", "base_url", "key_variable", "prices")
_TABLES = ("model", "prices", "second_prices", "default")
"""The keys whose value may be a table. Any other table is a command's section."""
_RIVALS = ({"column", "file_column", "template"}, {"id", "before"}, {"text", "file"})
"""Options that exclude each other: one that is given closer to the command puts the others aside."""
_OWNED = {
    "second_opinion": {"second_base_url", "second_key_variable", "second_prices"},
    "second_base_url": {"second_key_variable"},
}
"""What belongs to an option's value, and does not pass to another that takes its place."""
_PATHS = ("input", "schema", "file", "labelled", "ledger")
"""Besides the options that are shown as FILE or FOLDER."""

_SECRET_KEY = re.compile(r"(.*_)?(api_?)?(key|token|secret|password)s?(?<!tokens)", re.IGNORECASE)
_SECRET_NAME = re.compile(r"key|token|secret|sig|auth|pass|pw|code|cred|session|jwt", re.IGNORECASE)
_PLAIN_WORDS = re.compile(r"(([a-z]{1,12}|v?\d{1,4})([-_.]|$))*")
_KEY_IN_PATH = re.compile(r"\b(sk|pk|gsk|hf|key|token)[-_=][\w-]{12}|(?=\w*[a-z])(?=\w*[A-Z])(?=\w*\d)[A-Za-z\d]{20}")
_VARIABLE = re.compile(r"(?!.*(?=[^_]*\d)[^_]{16})([A-Z_][A-Z\d_]*|[A-Za-z_]\w{0,23}|[a-z_]+)")
_NO_SECRETS = (
    "A job file gets shared, so it may hold no key or password. Put that in an environment variable, and name the "
    'variable: key_variable = "MY_KEY".'
)


@dataclass(frozen=True)
class ModelSpec:
    """A model's name, and what belongs to it alone. None is not said, and an empty value asks for the usual."""

    name: str | None = None
    base_url: str | None = None
    key_variable: str | None = None
    prices: Mapping[str, float] | None = None
    """Per million tokens."""

    @property
    def is_local(self) -> bool:
        return bool(local_source(self.name))

    def resolve(self, currency: str | None = None, timeout: float | None = None) -> ModelLike:
        from surefit.providers import Endpoint

        own: Table = {"base_url": self.base_url, "key_variables": self.key_variable and (self.key_variable,)}
        own |= {"prices": self.prices, "currency": self.prices and (currency or "USD")}
        own = {name: value for name, value in own.items() if value}
        if not self.is_local:
            own |= {} if timeout is None else {"timeout": timeout}
            return Endpoint(str(self.name), **own)
        if own:
            raise ConfigError(f"{self.name} runs in this process, so it takes no address, key or prices.")
        return str(self.name)


class Flag(NamedTuple):
    """How a setting appears on the command line."""

    panel: str
    help: str
    metavar: str | None = None
    least: int | None = None


_SECOND = "Second opinion"
SCHEMA_HELP = "The contract: a JSON Schema as JSON or YAML, or file.py:Name."


@dataclass(frozen=True)
class JobConfig:
    """What a job's calls are made with. Each setting has the name of its key in a job file, and of its flag."""

    schema: Annotated[str | None, Flag("Contract", SCHEMA_HELP, "SCHEMA")] = None
    quoted: Annotated[bool, Flag("Contract", "Every free-text value must stand in the input.")] = False
    no_abstain: Annotated[bool, Flag("Contract", "Do not let the model decline to answer.")] = False
    models: tuple[ModelSpec, ...] = ()
    currency: Annotated[str | None, Flag("Models", "Of --prices. Default: USD.", "CODE")] = None
    timeout: Annotated[float | None, Flag("Models", "For one request. Default: 600.", "SECONDS")] = None
    second_opinion: Annotated[str | None, Flag(_SECOND, "Hold back rows on which this model differs.", "MODEL")] = None
    second_base_url: Annotated[
        str | None, Flag(_SECOND, "Its server. Default: the first model's, if the provider is the same.", "URL")
    ] = None
    second_key_variable: Annotated[str | None, Flag(_SECOND, "Its key's variable.", "NAME")] = None
    second_prices: Annotated[str | None, Flag(_SECOND, "Per million tokens: input=0.8,output=2.", "PRICES")] = None
    instructions: Annotated[str | None, Flag("Prompt", "What to tell the model first.", "TEXT")] = None
    examples: Annotated[Path | None, Flag("Prompt", "A table of text and expected, to show the model.", "FILE")] = None
    nearest: Annotated[int | None, Flag("Prompt", "Show only the K examples most like each input.", "K", 1)] = None
    retries: Annotated[int | None, Flag("Prompt", "Further answers after a bad one. Default: 2.", "N", 0)] = None
    mode: Annotated[str | None, Flag("Prompt", "Pin one of schema, tool, json and prompt.", "MODE")] = None
    max_tokens: Annotated[int | None, Flag("Prompt", "The first token limit; raised on a cut.", "N", 1)] = None
    version: Annotated[str | None, Flag("Prompt", "Stands for your code: change it to ask again.", "TEXT")] = None
    split: Annotated[int | None, Flag("Documents", "Read a long input in parts of this size.", "CHARACTERS", 2)] = None
    ocr: Annotated[bool, Flag("Documents", "Read scans and photos as text, on this machine.")] = False
    scan: Annotated[bool, Flag("Documents", "Take every page as a scan: as an image, or through --ocr.")] = False
    password_variable: Annotated[str | None, Flag("Documents", "The variable with the PDFs' password.", "NAME")] = None
    name: Annotated[str | None, Flag("Task", "What corrections belong to. Default: the contract.", "NAME")] = None
    learn: Annotated[bool, Flag("Task", "Add the task's reviewed rows to the examples.")] = False
    share_corrections: Annotated[bool, Flag("Task", "Give a correction to every row with the same text.")] = False
    calibration: Annotated[Path | None, Flag("Confidence", "Hold back doubtful rows, by this file.", "FILE")] = None
    default: Annotated[str | None, Flag("Fallback", "The value for a row that falls back.", "JSON")] = None
    ledger: Path | None = None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The settings at the top of a job file. What only a command takes, such as `out`, is passed over."""
        file, settings = JobFile(Path(path)), {}
        known = {each.name: each.type for each in fields(cls)}
        for key, value in file.sections[()].items():
            if key == "model":
                settings["models"] = value
            elif key in known.keys() - {"models"}:
                settings[key] = file.setting(key, value, known[key])
            elif any(abs(len(name) - len(key)) < 3 for name in get_close_matches(key, [*known, *MODEL_KEYS], 1, 0.8)):
                raise ConfigError(f"{path}: {unknown_key(key, 'of a job', [*known.keys() - {key}, *MODEL_KEYS])}")
        return cls(**settings)

    @property
    def files(self) -> list[str | Path | None]:
        """The files that it reads, which no output may overwrite."""
        return [re.sub(r"(?<=\.py):[^:]*$", "", self.schema or "") or None, self.examples, self.calibration]

    def contract(self, otherwise: Contract[Any] | None = None) -> Contract[Any]:
        contract = load_contract(self.schema) if self.schema else otherwise
        if contract is None:
            raise ConfigError("Name the contract with --schema.")
        contract = contract.quoting() if self.quoted else contract
        return contract.without_abstaining() if self.no_abstain else contract

    def resolve_models(self) -> list[ModelLike]:
        if not (self.models and all(each.name for each in self.models)):
            raise ConfigError("Name a model with --model, such as openai:NAME or local:NAME.")
        return [each.resolve(self.currency, self.timeout) for each in self.models]

    def options(self, contract: Contract[Any]) -> Options:
        """The extractor's options that were given."""
        options = {name: value for name, value in given(self).items() if name in Options.__optional_keys__}
        if self.second_opinion:
            options["second_opinion"] = self._second().resolve(self.currency, self.timeout)
        if self.password_variable:
            if not os.environ.get(self.password_variable):
                raise ConfigError("The variable that --password-variable names is not set.")
            options["password"] = os.environ[self.password_variable]
        if self.examples:
            options["examples"] = load_examples(self.examples, contract)
        if self.calibration:
            from surefit.calibration import Calibration

            options["calibration"] = Calibration.load(self.calibration)
        if self.default is not None:
            try:
                options["fallback"] = Default(contract.decode(self.default))
            except ValueError as error:
                raise ConfigError(f"--default takes JSON: {error}") from None
        return cast(Options, options)

    def _second(self) -> ModelSpec:
        """At the first model's provider it is at that one's address too, so that no row goes round a proxy."""
        parts = zip(MODEL_KEYS[1:], (self.second_base_url, self.second_key_variable, self.second_prices), strict=True)
        second = ModelSpec(self.second_opinion, **{key: _own(key, value) for key, value in parts if value})
        first = self.models[0] if self.models else ModelSpec()
        if second.base_url is None and str(first.name).partition(":")[0] == str(second.name).partition(":")[0]:
            return replace(ModelSpec(None, first.base_url, first.key_variable), **given(second))
        return second

    def extractor(
        self,
        model: ModelLike | Sequence[ModelLike] | None = None,
        open_ledger: Callable[[], Ledger] | None = None,
        **changes: Unpack[Options],
    ) -> Extractor[Any]:
        """The job's extractor, with this model and these options in place of its own.

        For a batch, whose extractor has no ledger, `open_ledger` gives the one that keeps the texts of examples' files.
        """
        contract = self.contract()
        models = model or self.resolve_models()
        prepare(options := self.options(contract) | changes, open_ledger)
        return Extractor(contract, models, **options)


def given(record: object) -> Any:
    """A record's options that were given, as keywords."""
    return {name: value for name, value in vars(record).items() if value is not None and value is not False}


class JobFile:
    """A TOML file's sections. In each, `model` holds the `ModelSpec`s, with their addresses, keys and prices."""

    def __init__(self, path: Path) -> None:
        self.path, text = path, read_text(path)
        try:
            self.sections = dict(self._sections(tomllib.loads(text), ()))
        except tomllib.TOMLDecodeError as error:
            hint = "Text goes in straight quotation marks, and a Windows path in single ones: 'C:\\data\\in.csv'."
            raise ConfigError(f"{path} is not valid TOML: {error}. {hint}") from None
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None

    def as_typed(self, key: str, value: Any, metavar: str | None, is_switch: bool, may_repeat: bool = False) -> Any:
        """A value as the command line would give it, so that it is checked in the same way."""
        if is_switch:
            if not isinstance(value, bool):
                raise ConfigError(f"{self.path}: {key} is true or false, with no quotation marks.")
            return value
        if metavar == "JSON":
            return value if isinstance(value, str) else dumps(value)
        if any(isinstance(each, bool | list | Mapping) for each in _listed(value)):
            raise ConfigError(f"{self.path}: {key} takes a text or a number.")
        texts = list(map(str, _listed(value)))
        if metavar in ("FILE", "FOLDER") or key in _PATHS:
            texts = list(map(self._locate, texts))
        if metavar == "MODEL":
            texts = list(map(self._locate_model, texts))
        if len(texts) != 1 and not may_repeat:
            raise ConfigError(f"{self.path}: {key} takes one value.")
        return texts if may_repeat else texts[0]

    def setting(self, key: str, value: Any, annotation: Any) -> Any:
        """A value as the type of its field in `JobConfig`."""
        kind, flag = get_args(annotation)
        kind = (get_args(kind) or [kind])[0]
        try:
            return kind(self.as_typed(key, value, getattr(flag, "metavar", None), kind is bool))
        except ConfigError:
            raise
        except ValueError:
            raise ConfigError(f"{self.path}: {key} takes a {'whole ' * (kind is int)}number.") from None

    def _sections(self, written: Table, section: Section) -> Iterator[tuple[Section, Table]]:
        table = {}
        for key, value in _respelt(written).items():
            if isinstance(value, dict) and key not in _TABLES:
                yield from self._sections(value, (*section, key))
            else:
                table[key] = value
        columns = [_listed(table.pop(key, [])) for key in MODEL_KEYS]
        models = models_of(*columns, unclear="It is not clear whose {key} this is. Put it under its own [[model]].")
        second = ModelSpec(None, str(table.get("second_base_url", "")), str(table.get("second_key_variable", "")))
        if isinstance(prices := table.get("second_prices"), dict):
            table["second_prices"] = ",".join(f"{name}={price}" for name, price in prices.items())
        refuse_secrets([*models, second], str(table.get("password_variable", "")))
        if models:
            table["model"] = tuple(replace(each, name=each.name and self._locate_model(each.name)) for each in models)
        yield section, table

    def _locate(self, name: str) -> str:
        """A path in the file is relative to the file."""
        return name if name == "-" else str(self.path.parent / Path(name).expanduser())

    def _locate_model(self, name: str) -> str:
        """In full, as a model's name is part of its job, which must be the same from any working folder."""
        if (source := local_source(name)) and (folder := Path(self._locate(source))).is_dir():
            return f"local:{folder.resolve()}"
        return name


def models_of(names: Sequence[Any], *columns: Sequence[Any], unclear: str) -> tuple[ModelSpec, ...]:
    """The models in the lists of `MODEL_KEYS`. `unclear` is the message for a list that does not match the others."""
    models = list(map(_model_table, names)) or [{} for _ in max(columns, key=len)]
    for key, values in zip(MODEL_KEYS[1:], columns, strict=True):
        if values and (len(values) != len(models) or any(key in model for model in models)):
            raise ConfigError(unclear.format(key=key, flag=key.replace("_", "-")))
        for model, value in zip(models, values, strict=False):
            model[key] = value
    return tuple(ModelSpec(**{key: _own(key, value) for key, value in model.items()}) for model in models)


def overlaid(under: Table, over: Table) -> Table:
    """One table's options on top of another's."""
    beaten = {key for rivals in _RIVALS if rivals & over.keys() for key in rivals}
    for key, owned in _OWNED.items():
        beaten |= owned if key in over and over[key] != under.get(key) else set()
    table = {key: value for key, value in under.items() if key not in beaten} | over
    if "model" in under and "model" in over:
        table["model"] = overlaid_models(under["model"], over["model"])
    return table


def overlaid_models(under: Sequence[ModelSpec], over: Sequence[ModelSpec]) -> tuple[ModelSpec, ...]:
    """An address, a key and prices belong to their model, so they do not pass to another that takes its place."""
    if not (under and over):
        return tuple(under or over)
    by_name = under[0].name and over[0].name
    if not by_name and len(under) != len(over):
        raise ConfigError("Give one --base-url, --key-variable or --prices for each model, or - for its usual.")
    chosen = []
    for place, model in enumerate(over):
        known = [each for each in under if each.name == model.name] if by_name else [under[place]]
        # A key goes only to the address that it was written down with.
        at_address = [each for each in known if model.base_url in (None, each.base_url or "")]
        if len(at_address) > 1:
            raise ConfigError(f"The job file has {model.name} more than once. Say which is meant with --base-url.")
        elsewhere = ModelSpec(known[0].name, prices=known[0].prices) if len(known) == 1 else ModelSpec()
        chosen.append(replace(at_address[0] if at_address else elsewhere, **given(model)))
    return tuple(chosen)


def refuse_secrets(models: Sequence[ModelSpec], password_variable: str = "") -> None:
    """With no word of the secret itself, as messages end up in logs."""
    keys = [value for name, value in os.environ.items() if _SECRET_KEY.fullmatch(name) and len(value) >= 8]
    variables = filter(None, [*(each.key_variable for each in models), password_variable])
    if not all(name in os.environ or (_VARIABLE.fullmatch(name) and name not in keys) for name in variables):
        raise ConfigError(f"What should be a variable's name looks like its value. {_NO_SECRETS}")
    for address in (unquote(each.base_url) for each in models if each.base_url):
        place, *parameters = re.split(r"[?&;#]", address)
        # Any name may carry a key, so a parameter passes only if its value is plain words or a version.
        pairs = (each.rpartition("=") if each.count("=") < 2 else ("", "", each) for each in parameters)
        is_plain = all(_PLAIN_WORDS.fullmatch(value) and not _SECRET_NAME.search(name) for name, _, value in pairs)
        if "@" in place or _KEY_IN_PATH.search(place) or not is_plain or any(key in address for key in keys):
            remedy = "If the server takes its key only in the address, give that with --base-url at each run."
            raise ConfigError(f"An address holds what may be a secret. {_NO_SECRETS} {remedy}")


def unknown_key(key: str, where: str, known: Collection[str]) -> str:
    nearest = "".join(f" Did you mean {name}?" for name in get_close_matches(key.lower(), known, 1))
    return f"{key} is no option {where}.{nearest}"


def _model_table(written: object) -> Table:
    model, known = _respelt(written) if isinstance(written, dict) else {"name": written}, ["name", *MODEL_KEYS[1:]]
    for key in model.keys() - known:
        raise ConfigError(f"{unknown_key(key, 'of a model', known)} The job's own keys go above the first [[model]].")
    if not (isinstance(name := model.get("name"), str) and name):
        raise ConfigError('A model needs its name, such as name = "openai:NAME".')
    return model


def _own(key: str, value: Any) -> Any:
    if key != "prices":
        return "" if value == "-" else str(value)
    try:
        pairs = value.items() if isinstance(value, dict) else (each.split("=") for each in str(value).split(","))
        return {} if value == "-" else {name.strip(): float(price) for name, price in pairs}
    except (TypeError, ValueError):
        raise ConfigError(f"--prices takes a form such as input=0.8,output=2, not {value}.") from None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _respelt(table: Table) -> Table:
    """With _ for each - in a key. A key that names a secret is refused."""
    respelt = {key.replace("-", "_"): value for key, value in table.items()}
    if len(respelt) < len(table):
        raise ConfigError("A key stands twice, once with - and once with _.")
    for key, value in respelt.items():
        if _SECRET_KEY.fullmatch(key) and not isinstance(value, bool):
            raise ConfigError(f"Remove {key}. {_NO_SECRETS}")
    return respelt
