"""Encoding speed, as a ratio to float weights run in padded batches by length, in the same run.

python benchmarks/encoding.py CORPUS.jsonl.gz... [--texts 200] [--rounds 3]

The peer is the usual way to run an ONNX encoder, and the way of hdilr's first release: the float
graph, batches of 1,024 tokens, and onnxruntime's own threads. OMP_NUM_THREADS limits both sides.

all-MiniLM-L6-v2 in int8, in CPU time on one core of a busy AMD EPYC with AVX2 (--texts 60
--rounds 2). It takes one text at a time, because a batch would change each text's vector a little.

    texts                   a second   speed-up over float   cosine with the float vectors
    SciFact's abstracts           19                  1.98   0.992
    CoSQA's functions             53                  1.73   0.993
    Banking77's questions        243                  1.76   0.992
"""

import argparse
import gzip
import json
import os
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from indexer.encoders import load_encoder
from indexer.encoders.model_files import FLOAT_WEIGHTS, locate
from indexer.encoders.model_settings import read_settings

Encode = Callable[[list[str]], np.ndarray]


def float_peer(name: str) -> Encode:
    files = locate(name, FLOAT_WEIGHTS, None)
    tokenizer = Tokenizer.from_file(str(files.folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(read_settings(name, files.folder).max_tokens)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
    session = onnxruntime.InferenceSession(str(files.weights_folder / files.weights), options)

    def encode(texts: list[str]) -> np.ndarray:
        tokens = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
        order = sorted(range(len(texts)), key=lambda row: -len(tokens[row]))
        sums = {}
        while order:
            width = len(tokens[order[0]])
            batch, order = order[: 1024 // width], order[1024 // width :]
            ids = np.array([np.pad(tokens[row], (0, width - len(tokens[row]))) for row in batch])
            mask = np.array([np.arange(width) < len(tokens[row]) for row in batch], np.int64)
            feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            for row, states in zip(batch, session.run(None, feed)[0], strict=True):
                sums[row] = states[: len(tokens[row])].sum(axis=0)
        vectors = np.array([sums[row] for row in range(len(texts))])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return encode


def timed(encode: Encode, texts: list[str]) -> tuple[float, float]:
    cpu, wall = time.process_time(), time.perf_counter()
    encode(texts)
    return time.process_time() - cpu, time.perf_counter() - wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", type=Path)
    parser.add_argument("--texts", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    arguments = parser.parse_args()
    peer, ours = float_peer(arguments.encoder), load_encoder(arguments.encoder).encode
    print("| corpus | texts a CPU second | ratio, CPU | ratio, wall | cosine with float |")
    print("|---|---|---|---|---|")
    for path in arguments.corpora:
        with gzip.open(path) as lines:
            texts = [json.loads(line)["text"] for line in islice(lines, arguments.texts)]
        cosine = (peer(texts[:10]) * ours(texts[:10])).sum(axis=1).mean()
        rounds = [(timed(peer, texts), timed(ours, texts)) for _ in range(arguments.rounds)]
        theirs, mine = np.min(rounds, axis=0)
        cpu, wall = theirs / mine
        speed = len(texts) / mine[0]
        print(f"| {path.parent.name} | {speed:.0f} | {cpu:.2f} | {wall:.2f} | {cosine:.3f} |")


if __name__ == "__main__":
    main()
