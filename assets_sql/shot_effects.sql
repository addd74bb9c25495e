-- What more shots do for one model, paired on the same items. One row per subset, metric and two shot counts.
--
-- @@per: benchmark
-- @@needs: SELECT benchmark FROM cells GROUP BY benchmark, model HAVING count(*) > 1
-- @subset: As in metrics.
-- @base_shots: The smaller count.
-- @shots: The larger count.
-- @difference: value minus base_value: positive where the shots help.
-- @ci_low: The lower end of the difference's 95% interval, not adjusted for other tests.
-- @ci_high: The upper end of that interval.
-- @p_value: Two-sided.
-- @p_adjusted: Holm's correction over all pairs of counts for this model, benchmark, subset and metric.
-- @is_significant: Whether p_adjusted is below 0.05.
-- @test: As in comparisons.
-- @base_value: The value with base_shots.
-- @value: The value with shots.
-- @n_items: The questions that were asked with both counts.
-- @n_gained: For McNemar's test, the questions that were right only with more shots.
-- @n_lost: For McNemar's test, the questions that were right only with fewer.
-- @base_n_missing: As n_missing, with base_shots.
-- @base_n_shortened: As n_shortened, with base_shots.
-- @base_caveats: As caveats, with base_shots.
WITH scaled_tests AS (
    SELECT
        *,
        p_value * count(*) OVER (PARTITION BY benchmark, model_a, protocol, subset, metric ORDER BY p_value DESC)
            AS scaled
    FROM unadjusted_tests
    WHERE model_a = model_b
),

adjusted_tests AS (
    SELECT
        *,
        least(1, max(scaled) OVER (PARTITION BY benchmark, model_a, protocol, subset, metric ORDER BY p_value))
            AS p_adjusted
    FROM scaled_tests
)

SELECT
    model_a AS model, benchmark, protocol, subset, metric, shots_b AS base_shots, shots_a AS shots,
    difference, ci_low, ci_high, p_value, p_adjusted, p_adjusted < 0.05 AS is_significant, test,
    value_b AS base_value, value_a AS value, n_items, n_a_better AS n_gained, n_b_better AS n_lost,
    is_sample, is_limited, is_partial, is_unreviewed, n_missing, n_shortened, caveats,
    base_n_missing, base_n_shortened, base_caveats, std_error
FROM adjusted_tests
JOIN (
    SELECT model AS model_a, benchmark, shots AS shots_a, n_missing, n_shortened, caveats FROM cells
) USING (model_a, benchmark, shots_a)
JOIN (
    SELECT
        model AS model_b, benchmark, shots AS shots_b,
        n_missing AS base_n_missing, n_shortened AS base_n_shortened, caveats AS base_caveats
    FROM cells
) USING (model_b, benchmark, shots_b)
ORDER BY benchmark, protocol, metric, subset, model, shots, base_shots
