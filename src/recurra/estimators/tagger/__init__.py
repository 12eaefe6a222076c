"""The tagger: entities or plain tags for each word, and an intent for each sentence."""

from recurra.estimators.tagger.tagger import Tagger

__all__ = ["Tagger"]
