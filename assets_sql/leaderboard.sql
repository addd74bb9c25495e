-- One row per cell: its headline metric. Models are ranked only against those with the same
-- benchmark, shots and protocol. An incomplete or stale cell is shown, and neither ranked nor tested.
--
-- @@per: benchmark
-- @@tests: headline
-- @subset: all, or macro where the benchmark's makers report the mean of its subsets.
-- @rank: 1 is best; equal values share a rank. NULL for an incomplete or stale cell, and for one with no judge.
-- @next_model: The model just below this one.
-- @p_next: The adjusted p-value of the paired test against next_model.
-- @tied_with_next: True where that test cannot tell the two apart at 0.05.
-- @tied_with: Every model that this one cannot be told from, by name.
WITH headlines AS (
    SELECT
        metrics.*, is_limited, is_partial, is_unreviewed, is_complete, is_stale, stale_reason, n_shortened,
        n_missing, caveats, prompt_name, repeats, judged_by, scale_top,
        is_complete AND NOT is_stale AND value IS NOT NULL AS is_current,
        CASE WHEN is_current THEN rank() OVER (rivals ORDER BY round(value, 12) DESC) END::INTEGER AS rank,
        CASE WHEN is_current THEN lead(model) OVER (rivals ORDER BY round(value, 12) DESC, model) END AS next_model
    FROM metrics JOIN cells USING (model, benchmark, shots, protocol)
    WHERE subset = coalesce(headline_subset, 'all') AND metric = headline_metric
    WINDOW rivals AS (PARTITION BY benchmark, shots, protocol, is_complete AND NOT is_stale)
),

tests AS (
    SELECT
        benchmark, shots, protocol, subset, metric, p_adjusted, is_significant,
        unnest([model_a, model_b]) AS model, unnest([model_b, model_a]) AS rival
    FROM comparisons
    WHERE subset IN ('all', 'macro')
),

neighbours AS (
    SELECT
        model, benchmark, shots,
        any_value(p_adjusted) FILTER (rival = next_model) AS p_next,
        any_value(NOT is_significant) FILTER (rival = next_model) AS tied_with_next,
        list_sort(list(rival) FILTER (NOT is_significant)) AS ties
    FROM headlines JOIN tests USING (model, benchmark, shots, protocol, subset, metric)
    GROUP BY ALL
)

SELECT
    headlines.* EXCLUDE (is_current), p_next, tied_with_next,
    CASE WHEN is_current THEN coalesce(ties, []) END AS tied_with
FROM headlines LEFT JOIN neighbours USING (model, benchmark, shots)
ORDER BY benchmark, shots, protocol, rank NULLS LAST, model
