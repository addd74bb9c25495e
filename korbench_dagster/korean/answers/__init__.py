"""Reading which answer a model's reply gives. When in doubt there is none, never a guess."""

from korbench_dagster.korean.answers.choice import Reading, extract_choice
from korbench_dagster.korean.answers.free_text import extract_free_text

__all__ = ["Reading", "extract_choice", "extract_free_text"]
