-- At most 5% of a cell's requests have no usable answer.
--
-- @asset: unanswered
SELECT
    model, benchmark, shots,
    printf(
        '%s: %d of %d requests (%s) are unanswered and score 0: %s.',
        cell_name(model, benchmark, shots), n_unanswered, n_requests, percent(share),
        concat_ws(
            ', ',
            nullif(n_invalid, 0) || ' unreadable',
            nullif(n_refused, 0) || ' refused',
            nullif(n_cut_off, 0) || ' cut off (raise max_tokens)',
            nullif(n_too_long, 0) || ' too long for the model',
            nullif(n_missing, 0) || ' missing from the replies'
        )
    ) AS message
FROM unanswered
WHERE is_high
ORDER BY benchmark, shots, model
