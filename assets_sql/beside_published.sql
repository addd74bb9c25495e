-- The project's current results and the published ones in one list, for each subset and metric that has a
-- published figure. Prompts, decoding and scoring differ, so it has no rank, and is ordered by name.
--
-- @@per: benchmark
-- @@needs: FROM cells SEMI JOIN published_results USING (benchmark_type)
-- @subset: As in metrics.
-- @origin: project or published.
-- @model: The model's name in korbench.yaml, or in the source.
-- @shots: NULL where the source does not say.
-- @protocol: For a published result, the nearest of korbench's protocols.
-- @metric: For a published result, the nearest of korbench's metrics.
-- @value: A fraction.
-- @ci_low: The lower end of the 95% interval. NULL for a published result.
-- @ci_high: The upper end of that interval.
-- @source: Where it was published.
-- @note: Why a published result may differ from korbench's, or that the project's covers other items.
-- @n_missing: As in cells. NULL for a published result, as are n_shortened and caveats.
WITH own AS (
    SELECT
        benchmark, benchmark_type, subset, metric, 'project' AS origin, model, shots, protocol, value, ci_low, ci_high,
        nullif(concat_ws(
            ' ',
            CASE WHEN is_limited OR is_partial THEN 'Not the whole of the published benchmark.' END,
            CASE WHEN len(judged_by) > 0
                THEN 'Its judge is ' || array_to_string(judged_by, ' and ') || '. Scores compare only under one judge.'
            END
        ), '') AS note,
        n_missing, n_shortened, caveats
    FROM metrics JOIN cells USING (model, benchmark, shots, protocol)
    SEMI JOIN published_results USING (benchmark_type, subset, metric)
    WHERE is_complete AND NOT is_stale AND NOT cells.is_sample AND value IS NOT NULL
)

SELECT * EXCLUDE (n_missing, n_shortened, caveats), n_missing, n_shortened, caveats
FROM (
    FROM own
    UNION ALL BY NAME
    SELECT *, 'published' AS origin
    FROM published_results
    JOIN (SELECT DISTINCT benchmark, benchmark_type, subset, metric FROM own) USING (benchmark_type, subset, metric)
)
ORDER BY benchmark, metric, subset, origin, model, shots
