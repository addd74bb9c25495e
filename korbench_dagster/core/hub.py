"""Saying what to do when the Hugging Face Hub does not deliver."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from korbench_dagster.core.errors import KorbenchError


@contextmanager
def explaining_hub_errors(
    repo: str, revision: str, repo_type: Literal["model", "dataset"], local_fix: str
) -> Iterator[None]:
    """`local_fix` completes the sentence "Or ...": how to do without the Hub."""
    from huggingface_hub import errors

    page = f"https://huggingface.co/{'datasets/' if repo_type == 'dataset' else ''}{repo}"
    log_in = "log in with `hf auth login` or set HF_TOKEN"
    try:
        yield
    except KorbenchError:
        raise
    except Exception as error:
        # The client reports some refusals as "not in the cache", with the real cause chained behind.
        cause = (
            error.__cause__
            if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__
            else error
        )
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if isinstance(cause, errors.GatedRepoError):
            problem = f"it is gated. Accept its terms at {page}, then {log_in}"
        elif isinstance(cause, errors.RevisionNotFoundError):
            problem = f"it has no revision '{revision}'. Correct `revision`, or run `korbench update`"
        elif isinstance(cause, errors.RemoteEntryNotFoundError):
            problem = (
                f"a file that korbench needs was not found at revision '{revision}'. Set another `revision`"
            )
        elif isinstance(cause, (errors.RepositoryNotFoundError, errors.HFValidationError)) or status == 404:
            problem = f"it was not found. Check the name; if it is private, {log_in}"
        elif status in (401, 403):
            problem = f"access was refused (HTTP {status}). Check that you can open {page}, and {log_in}"
        elif status is not None:
            problem = f"the Hub answered HTTP {status}. Try again later"
        elif _is_unreachable(cause):
            problem = (
                "the Hub cannot be reached. If you are offline, connect; check HF_ENDPOINT and HF_HUB_OFFLINE"
            )
        else:
            raise
        raise KorbenchError(
            f"Could not download the {repo_type} {repo}: {problem}. Or {local_fix}."
        ) from error


def _is_unreachable(error: BaseException) -> bool:
    # By name, since the Hub's client has changed its HTTP library between versions.
    names = {kind.__name__ for kind in type(error).__mro__}
    return bool(names & {"ConnectionError", "TransportError", "LocalEntryNotFoundError", "FileMetadataError"})
