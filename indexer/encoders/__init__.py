"""Encoders and rerankers: pretrained models here or at an address, or the user's own code."""

from indexer.encoders.encoder import Encoder, EncoderIdentity
from indexer.encoders.loading import load_encoder

__all__ = ["Encoder", "EncoderIdentity", "load_encoder"]
