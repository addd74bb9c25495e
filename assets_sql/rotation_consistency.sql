-- What the order of the options does, for benchmarks with rotate_options. One row per current cell and subset,
-- and one for all its items. Here each question weighs the same, however many options it has.
--
-- @@per: benchmark
-- @subset: A subset, or all.
-- @accuracy: The mean over rotations. NULL for a survey.
-- @accuracy_unrotated: With the options in the source's order.
-- @accuracy_every_rotation: The share of questions that were right in every rotation.
-- @consistency: The share of questions with the same option picked in every rotation, and none unanswered.
-- @n_items: Questions.
WITH rotating AS (
    SELECT DISTINCT model, benchmark, shots FROM scores WHERE rotation = 1
),

questions AS (
    SELECT
        model, benchmark, shots, subset, item_id, wording, repeat,
        avg(value) FILTER (metric = 'accuracy') AS mean,
        max(value) FILTER (metric = 'accuracy' AND rotation = 0) AS unrotated,
        min(value) FILTER (metric = 'accuracy') AS worst,
        count(answer) = count(*) AND min(answer) = max(answer) AS is_consistent
    FROM scores SEMI JOIN rotating USING (model, benchmark, shots)
    GROUP BY ALL
    HAVING max(rotation) > 0
)

SELECT
    model, benchmark, shots, protocol, coalesce(questions.subset, 'all') AS subset,
    fixed_sum(mean) / count(mean) AS accuracy,
    avg(unrotated) AS accuracy_unrotated,
    avg(worst) AS accuracy_every_rotation,
    avg(is_consistent::INTEGER) AS consistency,
    count_if(wording = 0 AND repeat = 0)::BIGINT AS n_items,
    is_sample
FROM questions JOIN current_cells USING (model, benchmark, shots)
GROUP BY model, benchmark, shots, protocol, is_sample, ROLLUP (questions.subset)
ORDER BY benchmark, shots, model, subset
