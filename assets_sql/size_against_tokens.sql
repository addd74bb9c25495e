-- Whether size or training tokens go with the score: one fit of the scores in scaling against the logarithms of
-- both. One row per benchmark, shots, protocol and factor. There are none where the two always grow in step,
-- since they cannot then be told apart. Models are the samples, and it shows no cause.
--
-- @@per: benchmark
-- @@needs: FROM scaling
-- @factor: parameters or training_tokens.
-- @n_models: The models for which both are above 0.
-- @slope: The change in the score for ten times as much, with the other factor held fixed.
-- @ci_low: The lower end of the slope's 95% interval. NULL with fewer than four models.
-- @ci_high: The upper end of that interval.
WITH points AS (
    SELECT
        benchmark, shots, protocol, metric, is_sample, model, value, factor,
        log10(if(factor = 'parameters', parameters, training_tokens)) AS own,
        log10(if(factor = 'parameters', training_tokens, parameters)) AS other
    FROM (FROM scaling WHERE parameters > 0 AND training_tokens > 0), unnest(['parameters', 'training_tokens']) f(factor)
),

moments AS (
    SELECT
        benchmark, shots, protocol, metric, factor, is_sample, count(*) AS n_models,
        var_pop(own ORDER BY model) AS own_variance, var_pop(other ORDER BY model) AS other_variance,
        -- What is left of each moment once the other factor is allowed for.
        own_variance - covar_pop(own, other ORDER BY model) ** 2 / nullif(other_variance, 0) AS sxx,
        var_pop(value ORDER BY model) - covar_pop(value, other ORDER BY model) ** 2 / nullif(other_variance, 0) AS syy,
        covar_pop(value, own ORDER BY model)
        - covar_pop(value, other ORDER BY model) * covar_pop(own, other ORDER BY model) / nullif(other_variance, 0) AS sxy
    FROM points
    GROUP BY benchmark, shots, protocol, metric, factor, is_sample
),

fits AS (
    SELECT
        *, sxy / sxx AS slope,
        t_quantile(n_models - 3, 0.975) * sqrt(greatest(syy / sxx - slope ** 2, 0) / nullif(n_models - 3, 0)) AS margin
    FROM moments
    WHERE least(own_variance, other_variance) > 1e-12 AND sxx > 1e-9 * own_variance
)

SELECT
    benchmark, shots, protocol, metric, factor, n_models, slope,
    slope - margin AS ci_low, slope + margin AS ci_high, is_sample
FROM fits
ORDER BY benchmark, shots, protocol, factor
