-- Each rating beside the automatic verdict on the response that was rated. One row per rating and metric.
--
-- @@per: benchmark
-- @@needs: FROM ratings
-- @value: The automatic verdict: today's where is_current, else the one from when the sheet was made. NULL without a judge.
-- @is_current: False if the question or the response has changed since, or the cell is not current.
WITH unchanged AS (
    SELECT rating_id, metric, value, true AS is_current
    FROM (
        SELECT DISTINCT rating_id, model, benchmark, shots, protocol, item_id, variant, question, response FROM ratings
    )
    SEMI JOIN current_cells USING (model, benchmark, shots, protocol)
    SEMI JOIN items USING (benchmark, item_id, question)
    SEMI JOIN predictions USING (model, benchmark, shots, item_id, variant, response)
    JOIN scores USING (model, benchmark, shots, item_id, variant)
)

SELECT
    rating_id, rater, rating, model, benchmark, shots, protocol, item_id, variant, response, metric,
    if(unchanged.is_current, value, exported) AS value, coalesce(unchanged.is_current, false) AS is_current
FROM (SELECT *, unnest(exported_metrics) AS metric, unnest(exported_values) AS exported FROM ratings)
LEFT JOIN unchanged USING (rating_id, metric)
ORDER BY benchmark, metric, rating_id, rater
