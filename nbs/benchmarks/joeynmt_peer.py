"""Time JoeyNMT 2.3.0 for parser_speed.ipynb, in JoeyNMT's own virtual environment.

Each line of stdin is a JSON request, which is answered by one JSON line on stdout.
"""

import json
import logging
import random
import sys
import time
from types import SimpleNamespace

import torch
from joeynmt.batch import Batch
from joeynmt.model import Model, build_model
from joeynmt.search import search
from joeynmt.vocabulary import Vocabulary

Examples = list[tuple[list[str], list[str]]]  # the words and tokens of each example
CPU = torch.device("cpu")


def create_model(examples: Examples, embedding_size: int, hidden_size: int, dropout: float) -> Model:
    """Return a bidirectional LSTM encoder and an LSTM decoder with Luong attention and input feeding."""
    symbols = SimpleNamespace(sep_token=None, sep_id=None, lang_tags=[])
    for index, (name, token) in enumerate({"unk": "<unk>", "pad": "<pad>", "bos": "<s>", "eos": "</s>"}.items()):
        vars(symbols).update({f"{name}_token": token, f"{name}_id": index})
    words = Vocabulary(sorted({word for words, _ in examples for word in words}), symbols)
    tokens = Vocabulary(sorted({token for _, tokens in examples for token in tokens}), symbols)
    common = {"type": "recurrent", "rnn_type": "lstm", "hidden_size": hidden_size, "num_layers": 1, "dropout": dropout}
    common["embeddings"] = {"embedding_dim": embedding_size}
    decoder = {"attention": "luong", "input_feeding": True, "init_hidden": "bridge", "hidden_dropout": dropout}
    model = build_model({"encoder": common | {"bidirectional": True}, "decoder": common | decoder}, words, tokens)
    model.loss_function = ("crossentropy", 0.0)
    return model


def collate_examples(model: Model, examples: Examples, is_train: bool) -> Batch:
    """Return `examples` as a padded batch, with their programs if `is_train`."""
    questions, programs = map(list, zip(*examples, strict=True))
    source, lengths, _ = model.src_vocab.sentences_to_ids(questions, bos=False, eos=True)
    target = torch.tensor(model.trg_vocab.sentences_to_ids(programs, bos=True, eos=True)[0]) if is_train else None
    tensors = torch.tensor(source), torch.tensor(lengths), None, target, None, torch.arange(len(examples))
    batch = Batch(*tensors, CPU, model.pad_index, model.eos_index, is_train=is_train)
    batch.sort_by_src_length()
    return batch


def time_training(model: Model, examples: Examples, batch_size: int, is_sorted: bool) -> float:
    """Return the seconds of one epoch, in batches that are sorted by program length if `is_sorted`."""
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    examples = random.Random(0).sample(examples, len(examples))
    if is_sorted:
        examples.sort(key=lambda example: (len(example[1]), len(example[0])))
    start = time.perf_counter()
    for index in range(0, len(examples), batch_size):
        batch = collate_examples(model, examples[index : index + batch_size], is_train=True)
        (model(return_type="loss", **vars(batch))[0] / batch.nseqs).backward()
        optimizer.step()
        optimizer.zero_grad()
    return time.perf_counter() - start


def time_search(model: Model, batches: list[Examples], beam_size: int, length: int) -> float:
    """Return the seconds of a beam search over `batches` in which every output has `length` tokens."""
    start, outputs = time.perf_counter(), []
    for examples in batches:
        batch = collate_examples(model.eval(), examples, is_train=False)
        outputs += list(search(model, batch, length, beam_size, beam_alpha=-1, n_best=1, min_output_length=length)[0])
    seconds = time.perf_counter() - start
    lengths = {int(((row != model.pad_index) & (row != model.eos_index)).sum()) for row in outputs}
    assert lengths == {length}, f"output lengths are {lengths}, expected {length}"
    return seconds


if __name__ == "__main__":
    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    for request in map(json.loads, sys.stdin):
        model = create_model(**request["model"])
        seconds = {"training": time_training, "search": time_search}[request["task"]](model, **request["arguments"])
        print(json.dumps({"seconds": seconds, "torch": torch.__version__}), flush=True)
