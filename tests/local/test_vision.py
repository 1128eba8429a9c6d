import base64
import json
from dataclasses import replace
from io import BytesIO

import PIL.Image
import pytest
import torch
from transformers import (
    AutoModelForImageTextToText,
    AutoProcessor,
    Idefics3Config,
    Idefics3ImageProcessorPil,
    Idefics3Processor,
)

from surefit import ContractError, Extractor
from surefit.exchange import Image, Message, Mode
from surefit.local import LocalModel, engine
from tests.local import tiny
from tests.local.test_engine import together

TEMPLATE = tiny.TEMPLATE.replace(
    "{{ turn.content }}",
    "{% if turn.content is string %}{{ turn.content }}"
    "{% else %}{% for part in turn.content %}{{ part.get('text', '<image>') }}{% endfor %}{% endif %}",
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, words = tmp_path_factory.mktemp("vision"), tiny.tokenizer(TEMPLATE)
    scaler = Idefics3ImageProcessorPil(size={"longest_edge": 32}, max_image_size={"longest_edge": 32})
    processor = Idefics3Processor(scaler, words, image_seq_len=4, chat_template=TEMPLATE)
    processor.save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = Idefics3Config(
        text_config=tiny.SIZES | {"model_type": "llama", "vocab_size": len(words)},
        vision_config=sizes | {"image_size": 32, "patch_size": 8},
        image_token_id=processor.image_token_id,
        pad_token_id=1,
    )
    AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    return folder


def picture(colour):
    PIL.Image.new("RGB", (40, 30), colour).save(file := BytesIO(), "PNG")
    return Image(file.getvalue(), "image/png")


def shown(model, colour, text="Oslo", **options):
    asked = tiny.request(model, text, **options)
    return replace(asked, messages=(asked.messages[0], Message("user", text, images=(picture(colour),))))


def test_each_call_in_a_batch_sees_its_own_image_as_in_plain_transformers(folder, monkeypatch):
    monkeypatch.setattr(engine, "STEP_TOKENS", 8)
    model, colours = LocalModel(folder, dtype="float32"), ("red", "blue")
    spec = {"spec": bool, "mode": Mode.SCHEMA}
    replies = together(model, [replace(shown(model, colour, **spec), logprobs=True) for colour in colours])
    assert replies[0].tokens != replies[1].tokens

    processor, plain = AutoProcessor.from_pretrained(folder), AutoModelForImageTextToText.from_pretrained(folder)
    opening = (
        "<|start|>system\nFind the city in the text.<|end|>\n<|start|>user\n<image>Oslo<|end|>\n<|start|>assistant\n"
    )
    for colour, reply in zip(colours, replies, strict=True):
        image = PIL.Image.open(BytesIO(picture(colour).data))
        inputs = processor(text=opening, images=[image], return_tensors="pt")
        first = processor.tokenizer.encode(reply.text[: reply.tokens[0].size])
        assert reply.tokens[0].logprob == pytest.approx(
            plain(**inputs).logits[0, -1].log_softmax(0)[first].item(), 1e-4
        )


def test_text_that_spells_the_image_token_stays_text(folder):
    model = LocalModel(folder)
    reply = model.send(shown(model, "red", "an <image> tag", spec=bool, mode=Mode.SCHEMA))
    assert isinstance(json.loads(reply.text), bool)


def test_an_image_goes_to_a_model_that_sees_and_another_names_ocr(folder, tmp_path):
    url = "data:image/png;base64," + base64.b64encode(picture("red").data).decode()
    chat = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    contract = {"red": bool | None}
    assert Extractor(contract, LocalModel(folder))(chat).data.keys() == {"red"}
    assert Extractor(contract, LocalModel(folder))("only text").data.keys() == {"red"}
    with pytest.raises(ContractError, match="--ocr"):
        Extractor(contract, LocalModel(tiny.save_model(tmp_path)))(chat)
