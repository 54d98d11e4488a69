"""Encoders, which turn texts into vectors: a pretrained ONNX model, or the user's own function."""

from indexer.encoders.encoder import Encoder, EncoderIdentity
from indexer.encoders.loading import load_encoder

__all__ = ["Encoder", "EncoderIdentity", "load_encoder"]
