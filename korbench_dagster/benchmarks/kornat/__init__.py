"""KorNAT, which measures alignment with Korean social values and common knowledge, and sets like it."""

from korbench_dagster.benchmarks.kornat.knowledge import KornatKnowledge
from korbench_dagster.benchmarks.kornat.opinions import KornatSocial, OpinionSet

__all__ = ["KornatKnowledge", "KornatSocial", "OpinionSet"]
