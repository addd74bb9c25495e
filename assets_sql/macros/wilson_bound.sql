-- One end of Wilson's 95% interval for a proportion p of n observations. side is -1 or 1.
CREATE MACRO wilson_bound(p, n, side) AS greatest(0, least(1, CASE WHEN p = (1 + side) / 2 THEN p ELSE
    (p + 3.841458820694124 / (2 * n)
        + side * 1.959963984540054 * sqrt(greatest(p * (1 - p), 0) / n + 3.841458820694124 / (4 * n * n)))
    / (1 + 3.841458820694124 / n)
END))
