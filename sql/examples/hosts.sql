-- The hours that each host gave, and the attempts that failed there.
SELECT host, count(*) AS attempts,
       sum(CASE WHEN outcome <> 'ok' THEN 1 ELSE 0 END) AS failed,
       sum(wall_s) / 3600 AS hours, max(peak_rss) / 1048576.0 AS peak_mb
FROM attempts
GROUP BY host
ORDER BY host
