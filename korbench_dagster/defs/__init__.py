"""The Dagster definitions: assets, checks, partitions, the resource and automation."""

import warnings

import dagster as dg

# Observable sources and the partition mapping are in beta. That is korbench's concern, not its users'.
warnings.filterwarnings("ignore", "(Function `observable_source_asset`|Class `MultiToSingle)", dg.BetaWarning)
