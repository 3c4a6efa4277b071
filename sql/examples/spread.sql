-- How far IPS and power range over the designs of each benchmark.
SELECT campaign, benchmark, count(*) AS runs,
       min(ips) AS least_ips, max(ips) AS most_ips, max(ips) / nullif(min(ips), 0) AS ips_ratio,
       min(power_w) AS least_w, max(power_w) AS most_w
FROM results
WHERE state = 'ok'
GROUP BY campaign, benchmark
ORDER BY campaign, benchmark
