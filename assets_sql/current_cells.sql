-- The cells that are complete and not stale. Only these are ranked, tested and diagnosed.
--
-- @@per: benchmark
SELECT
    model, benchmark, shots, protocol, benchmark_type, dataset, headline_metric, n_requests,
    is_sample, is_limited, is_partial, is_unreviewed
FROM cells
WHERE is_complete AND NOT is_stale
ORDER BY benchmark, shots, protocol, model
