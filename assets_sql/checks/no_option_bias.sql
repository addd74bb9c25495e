-- No model favours one place in the list of options.
--
-- @asset: option_bias
SELECT
    model, benchmark, shots,
    printf(
        '%s: biased towards option %s, with %s of its answers where %s is expected. '
            || 'See option_bias; `rotate_options` measures the effect.',
        cell_name(model, benchmark, shots),
        if(position < 26, printf('%s (place %d)', chr(65 + position), position + 1), (position + 1)::VARCHAR),
        percent(share), percent(expected_share)
    ) AS message
FROM option_bias
WHERE is_favoured
QUALIFY row_number() OVER (PARTITION BY model, benchmark, shots ORDER BY share - expected_share DESC, position) = 1
ORDER BY benchmark, shots, model
