-- One row per cell: its headline metric over all items. Models are ranked only against those with the same
-- benchmark, shots and protocol. An incomplete or stale cell is shown, and not ranked.
--
-- @rank: 1 is best; equal values share a rank. NULL for an incomplete or stale cell.
SELECT
    metrics.*,
    CASE WHEN is_complete AND NOT is_stale THEN rank() OVER (
        PARTITION BY benchmark, shots, protocol, is_complete AND NOT is_stale ORDER BY value DESC
    ) END::INTEGER AS rank,
    is_limited, is_partial, is_complete, is_stale, stale_reason, n_shortened
FROM metrics JOIN cells USING (model, benchmark, shots, protocol)
WHERE subset = 'all' AND metric = headline_metric
ORDER BY benchmark, shots, protocol, rank NULLS LAST, model
