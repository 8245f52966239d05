"""Tiny random text models of real architectures. They need no download."""

import pytest
import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from densejudge.data_prep.paraphrasing.generator import Request, _conversation
from densejudge.data_prep.paraphrasing.types import TYPES

OPEN, CLOSE = "Open the drawer.", "Close the drawer."
_SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
_CHAT = (
    "{% for m in messages %}{{ m['content'] }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<reply>{% endif %}"
)
# What the tiny writer learns to answer, whatever it is asked.
REPLY = "1. Pull the drawer open.\n2. =Slide it open.\n3. Close the drawer.\n4. Shut the drawer."


def _tokenizer(corpus=()):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<pad>", "<end>", "<reply>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(corpus, trainer)
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="<end>", model_max_length=512
    )


def _saved(model, tokenizer, folder):
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _train(model, steps, **batch):
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-2)
    for _ in range(steps):
        optimiser.zero_grad()
        model(**batch).loss.backward()
        optimiser.step()


@pytest.fixture(scope="session")
def embedding_model(tmp_path_factory):
    torch.manual_seed(0)
    tokenizer = _tokenizer()
    model = hf.BertModel(hf.BertConfig(vocab_size=len(tokenizer), **_SIZES))
    return _saved(model, tokenizer, tmp_path_factory.mktemp("embedding"))


@pytest.fixture(scope="session")
def entailment_model(tmp_path_factory):
    """Makes a classifier that has learned a chance of entailment for each pair of texts."""

    def build(chances, labels=("neutral", "ENTAILMENT"), steps=60):
        torch.manual_seed(0)
        tokenizer = _tokenizer([text for pair in chances for text in pair])
        config = hf.BertConfig(
            vocab_size=len(tokenizer),
            id2label=dict(enumerate(labels)),
            initializer_range=0.2,
            **_SIZES,
        )
        model = hf.BertForSequenceClassification(config).eval()
        targets = torch.tensor([[1.0 - rng, rng] for rng in chances.values()])
        inputs = tokenizer(list(chances), padding=True, return_tensors="pt")
        _train(model, steps, **inputs, labels=targets)
        return str(_saved(model, tokenizer, tmp_path_factory.mktemp("entailment")))

    return build


@pytest.fixture(scope="session")
def chat_model(tmp_path_factory):
    torch.manual_seed(0)
    chats = [_conversation(Request(text, type)) for text in (OPEN, CLOSE) for type in TYPES]
    tokenizer = _tokenizer([REPLY, *(turn["content"] for chat in chats for turn in chat)])
    tokenizer.chat_template = _CHAT
    # The window is what lets it learn its reply from the reply alone, in a few steps.
    config = hf.MistralConfig(
        vocab_size=len(tokenizer),
        num_key_value_heads=1,
        sliding_window=4,
        pad_token_id=0,
        eos_token_id=1,
        **_SIZES,
    )
    model = hf.MistralForCausalLM(config)
    ids = tokenizer(f"{OPEN}{OPEN}<end><reply>{REPLY}<end>", return_tensors="pt").input_ids
    _train(model, 80, input_ids=ids, labels=ids)
    return _saved(model, tokenizer, tmp_path_factory.mktemp("writer"))
