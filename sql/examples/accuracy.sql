-- How each model's error fell as runs came in.
SELECT campaign, benchmark, target, version, training_rows, error_pct, error_from, in_use
FROM models
ORDER BY campaign, benchmark, target, version
