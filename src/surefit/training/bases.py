"""Which model a training starts from."""

from collections.abc import Sequence

from surefit.encoder.fields import Field
from surefit.exchange.outcome import Example

ENGLISH = "intfloat/e5-small-v2"
ENGLISH_CHOICES = "sentence-transformers/all-MiniLM-L12-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_FOREIGN_SHARE = 0.15
"""English texts have the odd accented name. With more texts than this, it is another language."""


def default_encoder(fields: Sequence[Field], examples: Sequence[Example]) -> str:
    foreign = sum(any(char.isalpha() and not char.isascii() for char in example.text) for example in examples)
    if foreign > _FOREIGN_SHARE * len(examples):
        return MULTILINGUAL
    return ENGLISH if any(field.is_passage for field in fields) else ENGLISH_CHOICES


def is_encoder(name: str) -> bool:
    from transformers import MODEL_FOR_MASKED_LM_MAPPING, AutoConfig

    from surefit.local.loading import reading

    with reading(name):
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    return type(config) in MODEL_FOR_MASKED_LM_MAPPING and not config.is_encoder_decoder
