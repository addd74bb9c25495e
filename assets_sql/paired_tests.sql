-- The rows of comparisons and of shot_effects together. One row per subset, metric and pair of current cells
-- that share a benchmark and a protocol, and differ in either model or shots.
--
-- @@per: query
-- @subset: As in metrics.
-- @model_a: The first cell's model.
-- @shots_a: The first cell's shots.
-- @model_b: The second cell's model.
-- @shots_b: The second cell's shots.
-- @value_a: The first cell's value.
-- @value_b: The second cell's value.
-- @difference: value_a minus value_b.
-- @ci_low: The lower end of the difference's 95% interval, not adjusted for other tests.
-- @ci_high: The upper end of that interval.
-- @test: mcnemar_exact, paired_t, stratified_t for a macro mean, or sign where every question differs alike.
-- @p_value: Two-sided.
-- @n_items: The questions that both cells were given.
-- @n_a_better: For McNemar's test, the questions that only the first cell got right.
-- @n_b_better: For McNemar's test, the questions that only the second cell got right.
-- @std_error: The difference's standard error, with questions as the samples.
-- @p_adjusted: Holm's correction, over the pairs of models at these shots, or of shots for this model.
SELECT
    benchmark, protocol, subset, metric, model_a, shots AS shots_a, model_b, shots AS shots_b,
    value_a, value_b, difference, ci_low, ci_high, test, p_value, n_items, n_a_better, n_b_better,
    is_sample, is_limited, is_partial, is_unreviewed, p_adjusted, std_error
FROM comparisons
UNION ALL
SELECT
    benchmark, protocol, subset, metric, model, shots, model, base_shots,
    value, base_value, difference, ci_low, ci_high, test, p_value, n_items, n_gained, n_lost,
    is_sample, is_limited, is_partial, is_unreviewed, p_adjusted, std_error
FROM shot_effects
ORDER BY benchmark, protocol, metric, subset, model_a, model_b, shots_a, shots_b
