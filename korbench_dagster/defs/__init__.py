"""The Dagster definitions: assets, checks, partitions, the resource and automation."""

import warnings

import dagster as dg

# Observable sources and the partition mappings are in beta. That is korbench's concern, not its users'.
_IN_BETA = "Function `observable_source_asset`|Class `(MultiToSingle|MultiPartitionMapping|ObserveResult)"
warnings.filterwarnings("ignore", _IN_BETA, dg.BetaWarning)
# Inside a notebook's event loop, Dagster cannot wind down one of its own, in which no asset has run anything.
_UNAWAITED = "coroutine 'BaseEventLoop.shutdown_asyncgens' was never awaited"
warnings.filterwarnings("ignore", _UNAWAITED, RuntimeWarning, "dagster")
