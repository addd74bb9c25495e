-- The share of a survey that chose option low or option high, counted from 0, as an exact decimal.
-- Doubles are off in the 16th place, so rounding in the 14th makes a sum of one half exactly 0.5.
CREATE MACRO survey_share(shares, low, high) AS round(
    shares[low + 1]::DECIMAL(18, 16) + if(high > low, shares[high + 1]::DECIMAL(18, 16), 0), 14
)::DECIMAL(16, 14)
