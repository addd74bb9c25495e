-- Korean-focused against multilingual models in scaling. One row per benchmark, shots and protocol that has both
-- kinds. Models are the samples, and their sizes are not allowed for.
--
-- @@per: benchmark
-- @@needs: FROM scaling
-- @n_korean: Korean-focused models.
-- @n_multilingual: The others.
-- @korean_mean: The mean score of the Korean-focused models.
-- @multilingual_mean: That of the others.
-- @difference: korean_mean minus multilingual_mean.
-- @ci_low: The lower end of Welch's 95% interval. NULL unless each kind has two models, and scores vary.
-- @ci_high: The upper end of that interval.
-- @p_value: Welch's two-sided t-test.
WITH kinds AS (
    SELECT
        benchmark, shots, protocol, metric, is_sample, korean_focused, count(*) AS n,
        avg(value ORDER BY model) AS mean, var_samp(value ORDER BY model) / count(*) AS variance
    FROM scaling
    GROUP BY ALL
),

gaps AS (
    SELECT
        benchmark, shots, protocol, metric, is_sample,
        k.n AS n_korean, m.n AS n_multilingual, k.mean AS korean_mean, m.mean AS multilingual_mean,
        k.mean - m.mean AS difference,
        nullif(k.variance + m.variance, 0) AS total,
        total ** 2 / (k.variance ** 2 / (k.n - 1) + m.variance ** 2 / (m.n - 1)) AS degrees
    FROM kinds k JOIN kinds m USING (benchmark, shots, protocol, metric, is_sample)
    WHERE k.korean_focused AND NOT m.korean_focused
)

SELECT
    * EXCLUDE (total, degrees, is_sample),
    difference - t_quantile(degrees, 0.975) * sqrt(total) AS ci_low,
    difference + t_quantile(degrees, 0.975) * sqrt(total) AS ci_high,
    t_test_p(difference, total, degrees) AS p_value,
    is_sample
FROM gaps
ORDER BY benchmark, shots, protocol
