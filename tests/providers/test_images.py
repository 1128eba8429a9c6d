"""Images on every wire, within each provider's limits."""

import base64
import io
import random
import re
from dataclasses import replace

import PIL.Image
import pytest

from surefit import ContractError, ProviderError
from surefit.exchange import Image, Message, Mode, Stop
from surefit.providers import ImageLimits
from tests.providers.cases import GOOD, WIRES, request
from tests.providers.fake import error, openai_error


def image(size=(30, 20), kind="PNG", picture=None):
    (picture or PIL.Image.new("RGB", size, "red")).save(saved := io.BytesIO(), kind)
    return Image(saved.getvalue(), f"image/{kind.lower()}")


def showing(endpoint, *images, text="What is it?", mode=Mode.JSON):
    plain = request(endpoint, mode)
    return replace(plain, messages=(plain.messages[0], Message("user", text, images=images)))


def received(fake):
    found = re.findall(rb"(?:iVBOR|/9j/)[\w+/=]+", fake.requests[-1].data)
    return [base64.b64decode(data) for data in found]


def opened(data):
    return PIL.Image.open(io.BytesIO(data))


@pytest.mark.parametrize("text", ["What is it?", ""])
@pytest.mark.parametrize("spec", (WIRES | {"chat": "compatible:m"}).values())
def test_images_that_fit_go_out_untouched_and_in_order(fake, connect, spec, text):
    fake.script(GOOD)
    endpoint, images = connect(spec), [image(), image(kind="JPEG")]
    assert endpoint.send(showing(endpoint, *images, text=text)).text == GOOD
    assert received(fake) == [each.data for each in images]
    assert text.encode() in fake.requests[0].data and b"(empty)" not in fake.requests[0].data


@pytest.mark.parametrize(("count", "size"), [(1, (8000, 80)), (21, (2000, 20))])
def test_claude_gets_smaller_images_where_there_are_many(fake, connect, count, size):
    fake.script(GOOD)
    endpoint = connect("anthropic:m")
    endpoint.send(showing(endpoint, *[image((10_000, 100))] * count))
    assert [opened(data).size for data in received(fake)] == [size] * count


def test_images_share_the_bytes_of_a_request(fake, connect):
    fake.script(GOOD)
    noise = image(picture=PIL.Image.frombytes("L", (600, 600), random.Random(0).randbytes(360_000)))
    endpoint = connect("compatible:m", image_limits=ImageLimits(total_size=100_000))
    endpoint.send(showing(endpoint, noise, noise))
    assert 40_000 < sum(len(base64.b64encode(data)) for data in received(fake)) <= 100_000


def test_another_format_is_converted_and_its_transparent_ground_is_white(fake, connect):
    fake.script(GOOD)
    endpoint = connect("llamacpp:m")
    endpoint.send(showing(endpoint, image(kind="WEBP", picture=PIL.Image.new("RGBA", (8, 8)))))
    assert opened(received(fake)[0]).getpixel((0, 0)) == (255, 255, 255)


def test_too_many_or_unreadable_images_are_not_sent(fake, connect):
    endpoint = connect("compatible:m", image_limits=ImageLimits(count=1))
    assert endpoint.send(showing(endpoint, image(), image())).stop is Stop.INPUT_TOO_LONG
    with pytest.raises(ContractError, match="cannot be read"):
        endpoint.send(showing(endpoint, Image(b"no picture", "image/png")))
    assert fake.requests == []


@pytest.mark.parametrize(
    ("prefix", "response"),
    [
        ("deepseek", None),
        ("ollama", None),  # it would drop them without a word
        ("compatible", openai_error(400, "messages[0]: unknown variant `image_url`, expected `text`")),
        ("llamacpp", openai_error(500, "image input is not supported - hint: provide the mmproj")),
        ("openrouter", error(404, {"error": {"code": 404, "message": "No endpoints found that support image input"}})),
        ("vllm", openai_error(400, "m is not a multimodal model")),
    ],
)
def test_a_model_without_vision_is_an_error_that_names_ocr(fake, connect, prefix, response):
    fake.script(response)
    fake.capabilities = ["completion"]
    endpoint = connect(f"{prefix}:m")
    with pytest.raises(ProviderError, match=r"takes no images.*ocr=True.*--ocr") as raised:
        endpoint.send(showing(endpoint, image()))
    assert (raised.value.transient, len(fake.requests)) == (False, 1 if response else 0)
    assert not endpoint.has_rejected(request(endpoint, Mode.JSON).answer.form)


def test_one_refused_image_stops_no_batch_and_walks_no_ladder(fake, connect):
    fake.script(openai_error(400, "You uploaded an unsupported image.", code="image_parse_error"))
    endpoint = connect("openai:m")
    with pytest.raises(ProviderError, match="refused an image") as raised:
        endpoint.send(showing(endpoint, image()))
    assert (raised.value.transient, len(fake.requests)) == (True, 1)


def test_a_vision_model_that_refuses_a_mode_is_not_called_blind(fake, connect):
    fake.script(
        openai_error(400, "response_format is not supported for vision models"), openai_error(400, "m-vision: no")
    )
    endpoint = connect("compatible:m-vision")
    assert [endpoint.send(showing(endpoint, image())).stop for _ in range(2)] == [Stop.MODE_REJECTED] * 2


def test_a_photo_that_is_stored_on_its_side_goes_out_upright(fake, connect):
    fake.script(GOOD)
    (exif := PIL.Image.Exif())[0x0112] = 6
    PIL.Image.new("RGB", (30, 20)).save(saved := io.BytesIO(), "JPEG", exif=exif)
    endpoint = connect("compatible:m")
    endpoint.send(showing(endpoint, Image(saved.getvalue(), "image/jpeg")))
    assert [opened(data).size for data in received(fake)] == [(20, 30)]


def test_a_scan_of_16_bits_keeps_its_tones_as_it_is_reduced(fake, connect):
    fake.script(GOOD)
    endpoint = connect("compatible:m", image_limits=ImageLimits(side=10))
    endpoint.send(showing(endpoint, image(picture=PIL.Image.new("I;16", (30, 20), 64 * 257))))
    assert opened(received(fake)[0]).getpixel((0, 0)) == (64, 64, 64)
