-- The warehouse is a folder of Iceberg tables. A count needs only metadata.
SELECT count(*) AS sales FROM tpcds.store_sales;

-- The best-selling categories of 2001, with each one's share.
SELECT i_category AS category,
       sum(ss_net_paid) AS revenue,
       round(100 * revenue / sum(revenue) OVER (), 1) AS percent
FROM tpcds.store_sales
JOIN tpcds.item ON i_item_sk = ss_item_sk
JOIN tpcds.date_dim ON d_date_sk = ss_sold_date_sk
WHERE d_year = 2001
GROUP BY ALL ORDER BY revenue DESC LIMIT 5;

-- Write a new table, partitioned by month.
DROP TABLE IF EXISTS daily_revenue PURGE;
CREATE TABLE daily_revenue PARTITIONED BY (month(day)) AS
SELECT d_date AS day, sum(ss_net_paid) AS revenue
FROM tpcds.store_sales JOIN tpcds.date_dim ON d_date_sk = ss_sold_date_sk
GROUP BY ALL;

-- A filter on the date opens only the files that can match.
EXPLAIN ANALYZE
SELECT max(revenue) FROM daily_revenue
WHERE day BETWEEN DATE '2001-11-20' AND DATE '2001-12-10';

-- Each write is one atomic commit, which other Iceberg engines can read.
INSERT INTO daily_revenue VALUES (DATE '2030-01-01', 1000000);
SELECT * FROM daily_revenue ORDER BY day DESC LIMIT 3;
