-- The headline score along training. One row per current cell of a model whose metadata has a step.
--
-- @previous_model: The family's checkpoint before this one.
-- @change: This score minus that one's.
-- @p_adjusted: The paired test between the two, from comparisons.
WITH points AS (
    SELECT
        family, step, model, benchmark, shots, protocol, subset, metric, value, ci_low, ci_high, is_sample,
        lag(model) OVER curve AS previous_model,
        value - lag(value) OVER curve AS change
    FROM leaderboard JOIN models USING (model)
    WHERE step IS NOT NULL AND rank IS NOT NULL
    WINDOW curve AS (PARTITION BY family, benchmark, shots, protocol ORDER BY step, model)
)

SELECT points.* EXCLUDE (subset, model_a, model_b), p_adjusted
FROM (
    SELECT *, least(model, previous_model) AS model_a, greatest(model, previous_model) AS model_b FROM points
) points
LEFT JOIN comparisons USING (benchmark, shots, protocol, subset, metric, model_a, model_b)
ORDER BY benchmark, shots, protocol, family, step, model
