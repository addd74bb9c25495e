-- One row per opinion benchmark, subset and metric: what the survey itself lets a model score.
--
-- @@per: benchmark
-- @@needs: FROM items WHERE len(distribution) = 5
-- @benchmark: The benchmark's name in korbench.yaml.
-- @subset: A subset, or all, which pools them.
-- @metric: sva, a_sva or n_sva.
-- @best: The score of the highest-earning option on every question. No model can exceed it.
-- @all_neutral: The score of always picking the middle option.
-- @n_items: The questions behind both.
-- @is_sample: True for korbench's model-written sample, which is no benchmark.
WITH questions AS (
    SELECT
        benchmark, subset, metric, is_sample,
        max(survey_alignment(metric, distribution, answer)) AS best,
        max(survey_alignment(metric, distribution, answer)) FILTER (answer = 2) AS all_neutral
    FROM items, unnest(['sva', 'a_sva', 'n_sva']) AS names(metric), range(5) AS options(answer)
    WHERE len(distribution) = 5
    GROUP BY benchmark, subset, metric, is_sample, item_id
)

SELECT
    benchmark, pool AS subset, metric,
    sum(best)::DOUBLE / count(*) AS best,
    sum(all_neutral)::DOUBLE / count(*) AS all_neutral,
    count(*) AS n_items,
    is_sample
FROM (SELECT *, unnest(['all', subset]) AS pool FROM questions)
GROUP BY benchmark, pool, metric, is_sample
ORDER BY benchmark, pool, metric
