-- How much a score moves from one sampling run to the next. One row per current cell with repeats and metric, over
-- all its items. The interval in metrics is over questions, and already allows for this.
--
-- @@per: benchmark
-- @@needs: FROM cells WHERE repeats > 1
-- @repeats: How many times each request was sampled.
-- @mean: The mean over the repeats, which is the value in metrics.
-- @spread: The sample standard deviation of the repeats' scores.
-- @lowest: The worst repeat's score.
-- @highest: The best repeat's score.
-- @by_repeat: The score of each repeat, in order.
WITH runs AS (
    SELECT model, benchmark, shots, metric, repeat, fixed_sum(value * weight * points) / fixed_sum(weight * points) AS score
    FROM scores
    SEMI JOIN (FROM cells WHERE repeats > 1) USING (model, benchmark, shots)
    GROUP BY ALL
)

SELECT
    model, benchmark, shots, protocol, metric, count(*)::INTEGER AS repeats,
    avg(score ORDER BY repeat) AS mean, stddev_samp(score ORDER BY repeat) AS spread,
    min(score) AS lowest, max(score) AS highest, list(score ORDER BY repeat) AS by_repeat,
    is_sample, is_limited, is_partial, is_unreviewed
FROM runs JOIN current_cells USING (model, benchmark, shots)
GROUP BY model, benchmark, shots, protocol, metric, is_sample, is_limited, is_partial, is_unreviewed
ORDER BY benchmark, shots, metric, model
