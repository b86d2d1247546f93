"""The answer key: each exercise's inputs, accepted variants and known mistakes."""

from .key import AnswerKey

__all__ = ["AnswerKey"]
