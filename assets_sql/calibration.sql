-- Whether a model's confidence matches its accuracy, under the likelihood protocols. One row per current cell
-- and tenth of the confidence range that holds an answer. A baseline has no confidence, and so no rows.
--
-- @@per: benchmark
-- @bin_low: The bin holds confidences from this value up to 0.1 more. The last bin includes 1.
-- @n: Answers in the bin.
-- @confidence: Their mean confidence: the picked option's share of the options' probability.
-- @accuracy: The share of them that were right.
-- @ece: The whole cell's expected calibration error: the gap between the two, averaged over answers.
-- @brier: The whole cell's mean squared gap between an answer's confidence and its being right.
WITH bins AS (
    SELECT
        model, benchmark, shots, least(floor(scores.confidence * 10), 9) / 10 AS bin_low, count(*) AS n,
        fixed_sum(scores.confidence) / count(*) AS confidence,
        avg(value) AS accuracy,
        fixed_sum((scores.confidence - value) * (scores.confidence - value)) AS squares
    FROM scores
    WHERE metric = 'accuracy' AND scores.confidence IS NOT NULL
        AND model NOT IN (SELECT model FROM models WHERE backend = 'baseline')
    GROUP BY model, benchmark, shots, bin_low
),

errors AS (
    SELECT
        model, benchmark, shots,
        fixed_sum(n * abs(confidence - accuracy)) / sum(n) AS ece,
        fixed_sum(squares) / sum(n) AS brier
    FROM bins
    GROUP BY model, benchmark, shots
)

SELECT model, benchmark, shots, protocol, bin_low, n, confidence, accuracy, ece, brier, is_sample
FROM bins JOIN errors USING (model, benchmark, shots) JOIN current_cells USING (model, benchmark, shots)
ORDER BY benchmark, shots, model, bin_low
