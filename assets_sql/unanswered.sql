-- The requests that gave no usable answer, by cause. They score 0. One row per current cell.
--
-- @@per: benchmark
-- @n_unanswered: Requests with no usable answer.
-- @share: n_unanswered over n_requests.
-- @n_invalid: Replies that could not be read.
-- @n_refused: Refusals.
-- @n_cut_off: Replies that reached the token cap before an answer.
-- @n_too_long: Prompts that did not fit the model's window.
-- @n_missing: Requests that a replay file has no row for.
-- @is_high: Whether share is above 0.05.
WITH requests AS (
    SELECT DISTINCT model, benchmark, shots, item_id, variant, outcome FROM scores WHERE outcome <> 'answered'
)

SELECT
    model, benchmark, shots, protocol, n_requests,
    count(outcome) AS n_unanswered,
    n_unanswered / nullif(n_requests, 0) AS share,
    count(*) FILTER (outcome = 'invalid') AS n_invalid,
    count(*) FILTER (outcome = 'refused') AS n_refused,
    count(*) FILTER (outcome = 'cut_off') AS n_cut_off,
    count(*) FILTER (outcome = 'too_long') AS n_too_long,
    count(*) FILTER (outcome = 'missing') AS n_missing,
    share > 0.05 AS is_high,
    is_sample
FROM current_cells LEFT JOIN requests USING (model, benchmark, shots)
GROUP BY model, benchmark, shots, protocol, n_requests, is_sample
ORDER BY benchmark, shots, model
