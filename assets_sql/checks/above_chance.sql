-- Every multiple-choice score can be told from guessing.
--
-- @asset: chance_levels
SELECT
    model, benchmark, shots,
    printf(
        '%s: accuracy %s (%s to %s) %s chance, %s. %s',
        cell_name(model, benchmark, shots), percent(value), percent(ci_low), percent(ci_high),
        if(verdict = 'below', 'is below', 'cannot be told from'), percent(chance),
        if(verdict = 'below', 'Check the answer key and the unanswered items.', 'The model may be guessing, or the items too few.')
    ) AS message
FROM chance_levels
WHERE subset = 'all' AND metric = 'accuracy' AND verdict <> 'above'
ORDER BY benchmark, shots, model
