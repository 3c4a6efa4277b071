-- The five fastest designs of each benchmark.
SELECT campaign, benchmark, place, run, ips, power_w, parameters
FROM (
    SELECT campaign, benchmark, run, ips, power_w, parameters,
           row_number() OVER (PARTITION BY campaign, benchmark ORDER BY ips DESC, run) AS place
    FROM results
    WHERE state = 'ok' AND ips IS NOT NULL
) ranked
WHERE place <= 5
ORDER BY campaign, benchmark, place
