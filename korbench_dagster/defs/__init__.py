"""The Dagster definitions: assets, checks, partitions, the resource and automation."""

import warnings

import dagster as dg

# Observable sources and the partition mappings are in beta. That is korbench's concern, not its users'.
_IN_BETA = "Function `observable_source_asset`|Class `(MultiToSingle|MultiPartitionMapping|ObserveResult)"
warnings.filterwarnings("ignore", _IN_BETA, dg.BetaWarning)
