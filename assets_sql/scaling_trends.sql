-- A straight line through the scores in scaling, against the logarithm of size or of tokens. One row per
-- benchmark, shots, protocol and factor that varies. Models are the samples, and it shows no cause.
--
-- @@per: benchmark
-- @@needs: FROM scaling
-- @factor: parameters, training_tokens or korean_tokens.
-- @n_models: The models for which it is above 0.
-- @slope: The change in the score for ten times as much.
-- @ci_low: The lower end of the slope's 95% interval. NULL with fewer than three models.
-- @ci_high: The upper end of that interval.
-- @correlation: Pearson's, between the logarithm and the score.
WITH fits AS (
    SELECT
        benchmark, shots, protocol, metric, factor, is_sample, count(*) AS n_models,
        regr_slope(value, log10(amount) ORDER BY model) AS slope,
        regr_sxx(value, log10(amount) ORDER BY model) AS sxx,
        regr_syy(value, log10(amount) ORDER BY model) AS syy
    FROM (UNPIVOT scaling ON parameters, training_tokens, korean_tokens INTO NAME factor VALUE amount)
    WHERE amount > 0
    GROUP BY ALL
    HAVING min(amount) < max(amount)
)

SELECT
    benchmark, shots, protocol, metric, factor, n_models, slope,
    slope - margin AS ci_low, slope + margin AS ci_high,
    slope * sqrt(sxx / nullif(syy, 0)) AS correlation, is_sample
FROM (
    SELECT
        *,
        t_quantile(n_models - 2, 0.975) * sqrt(greatest(syy / sxx - slope ** 2, 0) / nullif(n_models - 2, 0)) AS margin
    FROM fits
)
ORDER BY benchmark, shots, protocol, factor
