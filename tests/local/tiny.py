"""Tiny chat models with random weights, and requests for them."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from surefit import Contract
from surefit.exchange import Message, Mode, Request, Tool

TEMPLATE = (
    "{% for turn in messages %}<|start|>{{ turn.role }}\n{{ turn.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 2048,
    "initializer_range": 0.3,
    "tie_word_embeddings": False,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": 1,
}


def tokenizer(template=TEMPLATE):
    inner = Tokenizer(models.BPE())
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        special_tokens=["<|start|>", "<|end|>"], initial_alphabet=alphabet, show_progress=False
    )
    inner.train_from_iterator(['{"city": "Oslo", "note": null, "tags": ["rain in Ukraine"]} user'] * 3, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<|end|>", chat_template=template)


def save_model(folder, architecture="llama", template=TEMPLATE, **settings):
    words = tokenizer(template)
    torch.manual_seed(0)
    config = AutoConfig.for_model(architecture, vocab_size=len(words) + 5, **SIZES | settings)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    words.save_pretrained(folder)
    return folder


def request(model, text, spec=str, mode=Mode.PROMPT, max_tokens=12, system="Find the city in the text."):
    answer = Tool("answer", "", model.form(mode, Contract(spec).closed().outline))
    return Request((Message("system", system), Message("user", text)), answer, max_tokens, sources=(text,), shared=1)
