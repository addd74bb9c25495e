-- One row per request and metric of a cell: the answer's SVA, A-SVA or N-SVA against the question's survey.
SELECT answers.* REPLACE (survey_alignment(metric, distribution, answer)::DOUBLE AS value)
FROM answers JOIN items USING (item_id)
ORDER BY item_id, variant, metric
