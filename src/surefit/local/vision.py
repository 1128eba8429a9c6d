"""Messages with images, as tokens and pixels."""

from collections.abc import Sequence
from io import BytesIO

from torch import Tensor
from transformers import AutoProcessor

from surefit.base.errors import needs_extra
from surefit.exchange import Message
from surefit.local.chat import ChatCodec, render

SEEING = frozenset({"idefics3"})
"""Architectures that are shown images. Some others keep an image's positions in the model, where calls would mix."""


class ImageCodec:
    def __init__(self, name: str, chat: ChatCodec) -> None:
        with needs_extra("documents"):
            import PIL.Image

        self._open, self._chat = PIL.Image.open, chat
        self._processor = AutoProcessor.from_pretrained(name, trust_remote_code=False)  # type: ignore[no-untyped-call]

    def encode(self, messages: Sequence[Message]) -> tuple[list[int], dict[str, Tensor]]:
        """The tokens up to the start of the answer, with places for the images, and the images to go with them."""
        text = render(self._chat.tokenizer, self._chat.disarmed(messages))
        images = [self._open(BytesIO(image.data)) for message in messages for image in message.images]
        inputs = self._processor(text=text, images=images, add_special_tokens=False, return_tensors="pt")
        return inputs["input_ids"][0].tolist(), {name: inputs[name] for name in inputs if name.startswith("pixel")}
