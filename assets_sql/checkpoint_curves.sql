-- The headline score along training. One row per cell of a model whose metadata has a step. A stale or
-- incomplete cell is marked, and is compared with no other.
--
-- @@per: benchmark
-- @@tests: headline
-- @@needs: FROM leaderboard JOIN models USING (model) WHERE step IS NOT NULL
-- @previous_model: The family's current checkpoint before this one.
-- @change: This score minus that one's.
-- @p_adjusted: The paired test between the two, corrected over all pairs of models as in comparisons.
-- @p_value: The same test alone, two-sided. No other checkpoint changes it.
-- @is_significant: Whether p_adjusted is below 0.05.
-- @is_significant_alone: Whether p_value is below 0.05.
-- @change_low: The lower end of the change's 95% interval, not adjusted for other tests.
-- @change_high: The upper end of that interval.
WITH points AS (
    SELECT
        family, step, model, benchmark, shots, protocol, subset, metric, value, ci_low, ci_high, is_sample,
        if(rank IS NULL, NULL, lag(model) OVER curve) AS previous_model,
        if(rank IS NULL, NULL, value - lag(value) OVER curve) AS change,
        is_limited, is_partial, is_unreviewed, is_complete, is_stale, n_missing, n_shortened, caveats
    FROM leaderboard JOIN models USING (model)
    WHERE step IS NOT NULL
    WINDOW curve AS (PARTITION BY family, benchmark, shots, protocol, rank IS NULL ORDER BY step, model)
)

SELECT
    family, step, model, benchmark, shots, protocol, metric,
    points.value, points.ci_low, points.ci_high, points.is_sample, previous_model, change, p_adjusted,
    points.is_limited, points.is_partial, points.is_unreviewed, is_complete, is_stale, n_missing, n_shortened, caveats,
    p_value, is_significant, is_significant_alone,
    if(model = model_a, comparisons.ci_low, 0 - comparisons.ci_high) AS change_low,
    if(model = model_a, comparisons.ci_high, 0 - comparisons.ci_low) AS change_high
FROM (
    SELECT *, least(model, previous_model) AS model_a, greatest(model, previous_model) AS model_b FROM points
) points
LEFT JOIN comparisons USING (benchmark, shots, protocol, subset, metric, model_a, model_b)
ORDER BY benchmark, shots, protocol, family, step, model
