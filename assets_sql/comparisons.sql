-- Two models on the same items. One row per subset, metric and pair of current cells with the same benchmark,
-- shots and protocol. Each pair appears once, with model_a before model_b in the order of names.
--
-- @@per: query
-- @subset: As in metrics.
-- @model_a: The first model.
-- @model_b: The second model.
-- @difference: value_a minus value_b.
-- @ci_low: The lower end of the difference's 95% interval, not adjusted for other tests.
-- @ci_high: The upper end of that interval.
-- @p_value: Two-sided, of this pair alone. No other model changes it.
-- @p_adjusted: Holm's correction over all pairs with this benchmark, shots, protocol, subset and metric.
-- @is_significant: Whether p_adjusted is below 0.05.
-- @test: mcnemar_exact, paired_t, stratified_t for a macro mean, or sign where every question differs alike.
-- @value_a: The first model's value.
-- @value_b: The second model's value.
-- @n_items: The questions that both were given.
-- @n_a_better: For McNemar's test, the questions that only model_a got right.
-- @n_b_better: For McNemar's test, the questions that only model_b got right.
-- @is_significant_alone: Whether p_value is below 0.05: the verdict for a pair that was chosen beforehand.
SELECT
    benchmark, shots, protocol, subset, metric, model_a, model_b,
    difference, ci_low, ci_high, p_value, p_adjusted, p_adjusted < 0.05 AS is_significant, test,
    value_a, value_b, n_items, n_a_better, n_b_better, is_sample, is_limited, is_partial, is_unreviewed,
    std_error, p_value < 0.05 AS is_significant_alone
FROM (
    SELECT
        *,
        least(1, max(scaled) OVER (PARTITION BY benchmark, shots, protocol, subset, metric ORDER BY p_value))
            AS p_adjusted
    FROM (
        SELECT
            *, shots_a AS shots,
            p_value * count(*) OVER (PARTITION BY benchmark, shots_a, protocol, subset, metric ORDER BY p_value DESC)
                AS scaled
        FROM unadjusted_tests
        WHERE model_a <> model_b
    )
)
ORDER BY benchmark, protocol, metric, subset, model_a, model_b, shots
