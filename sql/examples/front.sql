-- The runs that no other run beats in both IPS and power.
SELECT campaign, benchmark, run, ips, power_w, parameters
FROM (
    SELECT campaign, benchmark, run, ips, power_w, parameters,
           max(ips) OVER (
               PARTITION BY campaign, benchmark ORDER BY power_w, ips DESC, run
               ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
           ) AS best_for_less
    FROM results
    WHERE state = 'ok' AND ips IS NOT NULL AND power_w IS NOT NULL
) ordered
WHERE best_for_less IS NULL OR ips > best_for_less
ORDER BY campaign, benchmark, power_w
