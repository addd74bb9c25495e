-- One row per question of a benchmark built from raw survey responses: its shares and how well they are known.
--
-- @@per: benchmark
-- @@needs: FROM items WHERE len(distribution) = 5
-- @benchmark: The benchmark's name in korbench.yaml.
-- @item_id: <subset>/<key>.
-- @subset: The question's category.
-- @question: The question, as in the source.
-- @distribution: The weighted share of each option.
-- @error_bound: Half the width of the widest 95% interval that a share can have, given effective_responses.
-- @paper_error_bound: The bound as KorNAT's paper computes it: at a share of 0.2, and without the weights.
-- @n_responses: Responses from participants who passed the screening.
-- @effective_responses: The unweighted responses that would be as precise (Kish's effective sample size).
-- @n_failed_attention: Responses dropped because the participant failed an attention question.
-- @n_inconsistent: Responses dropped because the participant changed sides on the consistency questions.
-- @n_too_few_checks: Responses dropped because the participant answered too few of either kind.
-- @unheard_groups: Groups of the population from which nobody answered. The shares leave them out.
-- @is_sample: True for korbench's model-written sample, which is no benchmark.
SELECT
    benchmark, item_id, subset, question, distribution,
    unnest(json_transform(extra, '{
        "error_bound": "DOUBLE", "paper_error_bound": "DOUBLE",
        "n_responses": "BIGINT", "effective_responses": "DOUBLE",
        "n_failed_attention": "BIGINT", "n_inconsistent": "BIGINT", "n_too_few_checks": "BIGINT",
        "unheard_groups": ["VARCHAR"]
    }')),
    is_sample
FROM items
WHERE len(distribution) = 5 AND json_exists(extra, '$.error_bound')
ORDER BY benchmark, item_id
