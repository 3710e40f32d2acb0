-- Each line must give DuckDB's names, types and rows over the tables t, u and w.

-- Names and aliases
SELECT b, t.b, (b), T.A, "a", main.t.a, st.p, t.st.Q, (st).p, st['q'] FROM t
SELECT x.k, b FROM t AS x(k)
SELECT u FROM u
SELECT #2, #1 FROM u
SELECT total: a + 1, "two words": b FROM x: t
SELECT a + 1 AS x, x * 2 AS y, y + x FROM t WHERE y > 4
SELECT a + 1 AS a, a FROM t WHERE a > 1
SELECT a AS x, (SELECT x + 1) AS y FROM t
SELECT * FROM (SELECT 1 a, 2 a, 3 A, 4 a_1)
SELECT 1 x, 2 x, NULL, [NULL] AS y
SELECT unnamed_subquery.a FROM (SELECT 1 AS a)
SELECT a, b, FROM t
SELECT 1 AS select, 2 "a""b", 3 AS 'c'
SELECT sum(value), count(*), count(DISTINCT a), sum(a) FILTER (WHERE a > 3) FROM w
FROM u
FROM u SELECT c WHERE a = 1
TABLE u

-- Operators and their precedence
SELECT -a, +a, -1, - -1, 1.50, .5, 1e3, 1_000, true, 'a''b', e'a\nb', $$it's$$ FROM t
SELECT -2 ^ 2, 2 ^ 3 ^ 2, 2 * 3 ** 2, 7 // 2 * 2, 7 % 4 + 1, 1 - 2 - 3, 2*-3, 1<-2
SELECT 1 + 2 || '3' AS x, 1 | 2 & 4 AS y, 1 << 2 + 1 AS z, ~1 + 1 AS n
SELECT NOT a = 1, NOT a IS NULL, a = 1 IS NULL, b = 10 IS NOT TRUE, b ISNULL, b NOT NULL FROM t
SELECT a = 1 OR a = 2 AND b = 20, a BETWEEN 1 AND 2 AND b = 10, a NOT BETWEEN 2 AND 3 FROM t
SELECT a IN (1, 2) = true, a NOT IN (1, NULL), NOT a IN (1), b IS DISTINCT FROM 10 FROM t
SELECT s LIKE 'x' || '%', s NOT ILIKE 'X', s ~~ 'y', s !~~ 'y', s ^@ 'x' FROM t
SELECT s SIMILAR TO 'x|z', s ~ 'x', s !~ 'x' FROM t
SELECT s LIKE '!x' ESCAPE '!' FROM t
SELECT CASE b WHEN 10 THEN 'a' END, CASE WHEN b THEN 1 ELSE 2.5 END, if(a = 1, 2, 3), ifnull(b, a) FROM t
SELECT a::TEXT, a::DECIMAL, a::NUMERIC(4, 1), TRY_CAST(s AS INT8), a::DOUBLE PRECISION AS x, -a::FLOAT FROM t
SELECT l::BIGINT[] AS x, st::STRUCT(p BIGINT, q TEXT) AS y, d::TIMESTAMP WITHOUT TIME ZONE AS z FROM t
SELECT DATE '2020-01-01' AS x, TIMESTAMP WITH TIME ZONE '2020-01-01 00:00:00+02' AS y
SELECT d + INTERVAL 1 DAY, d + INTERVAL '2' MONTHS, d - INTERVAL (a) HOUR, d + INTERVAL '1 day' FROM t
SELECT extract(year FROM d), extract(DAYS FROM d), extract('month' FROM d), year(d) FROM t
SELECT substring('hello' FROM 2 FOR 2), substring('hello', 2), position('l' IN 'hello')
SELECT trim(' a '), trim(LEADING 'x' FROM 'xax'), trim(TRAILING FROM 'a '), left('abc', 1)
SELECT s.upper(), (s || 'A').lower().length() AS n FROM t
SELECT [1, 2], ARRAY[a], {'k': a}, struct_pack(a, z := b), l[1], l[-1] FROM t
SELECT l[1:1], l[:1], l[2:], s[1:1] FROM t
SELECT MAP {'k': 1}['k'] AS x
SELECT current_date = now()::DATE AS x, current_timestamp = now() AS y

-- Lambdas
SELECT list_transform(l, x -> x + a), list_filter(l, lambda x, i: i > 1) FROM t
SELECT [x + 1 FOR x IN l], [x * i FOR x, i IN l IF x > 1] FROM t

-- Stars
SELECT * EXCLUDE (l, st) REPLACE (a * 2 AS a) RENAME (s AS text) FROM t
SELECT u.*, t.* EXCLUDE (l, st, d) FROM t, u WHERE t.a = u.a
SELECT * EXCLUDE (u.a) FROM u JOIN w ON u.a = w.a
SELECT st.* FROM t
SELECT * LIKE 's%' FROM t
SELECT min(COLUMNS('^[aB]$')), max(COLUMNS(['a'])) + 1 AS top FROM t
SELECT COLUMNS('(a|c)') AS 'x_\1', COLUMNS(* EXCLUDE a) + COLUMNS(* EXCLUDE a) FROM u
SELECT COLUMNS(n -> n LIKE 'c%') FROM u
SELECT coalesce(*COLUMNS(*)) AS x FROM u
SELECT * FROM u WHERE COLUMNS(*) > 2 ORDER BY COLUMNS(*) DESC

-- Joins
SELECT * FROM u JOIN w USING (a)
SELECT *, u.a, w.a FROM u LEFT JOIN w USING (a)
SELECT *, a FROM u RIGHT JOIN w USING (a)
SELECT *, a, u.* FROM u FULL OUTER JOIN w USING (a)
SELECT a, b, c, value FROM t FULL JOIN u USING (a) FULL JOIN w USING (a)
SELECT a FROM t FULL JOIN u USING (a) LEFT JOIN w USING (a)
SELECT * FROM w NATURAL JOIN u
SELECT * FROM u SEMI JOIN w USING (a)
SELECT * FROM u ANTI JOIN w ON u.a = w.a
SELECT u.c, w.value, b FROM u, w RIGHT JOIN t ON w.a = t.a
SELECT b, c, value FROM t LEFT JOIN u JOIN w ON u.a = w.a ON t.a = u.a
SELECT j.* FROM (u CROSS JOIN w) AS j
SELECT * FROM u ASOF JOIN w ON u.a >= w.a
SELECT * FROM u ASOF LEFT JOIN w ON w.a > u.a
SELECT * FROM u ASOF JOIN w USING (a)
SELECT t.a, c FROM t ASOF LEFT JOIN u ON t.a = u.a AND b > c
SELECT a, x FROM t, LATERAL (SELECT a + 1 AS x)
SELECT t.a, c FROM t LEFT JOIN (SELECT c FROM u WHERE u.a = t.a ORDER BY c LIMIT 1) ON true

-- Grouping
SELECT b, sum(a) FROM t GROUP BY 1
SELECT a % 2 AS odd, (a % 2) + 1, count(*) AS n FROM t GROUP BY odd HAVING n > 1 AND odd = 1
SELECT b, s, 1, sum(a) FROM t GROUP BY ALL
SELECT b, sum(a) AS a FROM t GROUP BY b HAVING a > 3
SELECT b AS a, sum(a) FROM t GROUP BY b HAVING sum(a) > 3
SELECT a + 1 AS a FROM t GROUP BY 1 HAVING a + 1 > 3
SELECT 1 FROM t HAVING true
SELECT count(*) FROM t GROUP BY ()
SELECT b, s, grouping(b, s), sum(a) FROM t GROUP BY ROLLUP (b, s)
SELECT b, s, grouping(s), count(b) FROM t GROUP BY CUBE (b, s) HAVING grouping(b) = 0
SELECT a, b, s, count(*) FROM t GROUP BY a, GROUPING SETS ((b, s), b, (), ())
SELECT 'k' AS k, count(*) FROM t GROUP BY ROLLUP (k)
SELECT b, grouping(b) FROM t GROUP BY (b, s)
SELECT b, (SELECT count(*) FROM u WHERE c < b) AS n FROM t GROUP BY ROLLUP (b)
SELECT (SELECT max(c) FROM u WHERE u.a = t.a) AS m, count(*) FROM t GROUP BY m
SELECT (SELECT sum(t.a)) FROM t
SELECT list(a ORDER BY a DESC), string_agg(s, '-' ORDER BY a) FROM t
SELECT percentile_cont(0.25) WITHIN GROUP (ORDER BY a), percentile_disc(0.25) WITHIN GROUP (ORDER BY a DESC) AS y FROM t
SELECT a % 2 AS a, count(*) FROM t GROUP BY a
SELECT count(t.*), mode() WITHIN GROUP (ORDER BY b) FROM t
SELECT 1 AS k, count(*) FROM t WHERE false GROUP BY ALL

-- Windows
SELECT -a AS a, row_number() OVER (ORDER BY a) AS r FROM t QUALIFY a > 0
SELECT a, sum(a) OVER (ORDER BY d RANGE 2 PRECEDING), sum(a) OVER (ORDER BY a RANGE 1.5 PRECEDING) FROM t
SELECT a, row_number() OVER (ORDER BY a DESC), count(*) OVER (), first(a) OVER (ORDER BY a) FROM t
SELECT a, sum(a) OVER (v ORDER BY a), sum(a) OVER v FROM t WINDOW v AS (PARTITION BY b)
SELECT a, sum(a) OVER y FROM t WINDOW x AS (PARTITION BY s), y AS (x ORDER BY a ROWS 1 PRECEDING)
SELECT a, sum(a) OVER (ORDER BY a RANGE BETWEEN 1 PRECEDING AND 0 + 1 FOLLOWING) FROM t
SELECT a, count(*) OVER (ORDER BY d RANGE INTERVAL 2 DAY PRECEDING) AS n FROM t
SELECT a, lag(b IGNORE NULLS) OVER (ORDER BY a DESC) FROM t
SELECT b, sum(sum(a)) OVER (ORDER BY b) FROM t GROUP BY b
SELECT a, rank() OVER (PARTITION BY b ORDER BY a) AS r FROM t QUALIFY r = 1
SELECT a FROM t QUALIFY row_number() OVER (PARTITION BY s ORDER BY a DESC) = 1

-- Order and limits
SELECT a AS b, b AS a FROM t ORDER BY a DESC NULLS FIRST, b
SELECT -a AS a FROM t ORDER BY a + 0
SELECT u.a, c FROM u, w WHERE value = 1 ORDER BY a, 2 DESC
SELECT b, a FROM t ORDER BY ALL DESC
SELECT s FROM t GROUP BY s ORDER BY sum(a), s
SELECT DISTINCT b FROM t ORDER BY b
SELECT DISTINCT ON (a) a, c FROM u ORDER BY a, c DESC
SELECT a FROM t ORDER BY a LIMIT 1 + 1 OFFSET 1
SELECT a FROM t ORDER BY a OFFSET 1 ROW FETCH FIRST 2 ROWS ONLY
SELECT a FROM t ORDER BY a LIMIT ALL OFFSET NULL
SELECT a FROM t ORDER BY a LIMIT 60% OFFSET 1
WITH n AS (SELECT 2 AS k) SELECT a FROM t ORDER BY a LIMIT (SELECT k FROM n)
(SELECT a FROM t) ORDER BY b DESC, a LIMIT 2

-- Set operations and VALUES
SELECT 1 UNION ALL SELECT 1 UNION SELECT 2.5 UNION ALL SELECT 1
SELECT 1 UNION SELECT 2 INTERSECT SELECT 3
SELECT a FROM u EXCEPT ALL SELECT a FROM t EXCEPT SELECT 5
SELECT NULL AS x UNION ALL SELECT 1 UNION ALL SELECT 'a'
SELECT a, c FROM u UNION ALL BY NAME SELECT value, a FROM w
SELECT u.a + 1 FROM u UNION SELECT value FROM w ORDER BY u.a + 1 DESC LIMIT 3
SELECT a FROM u UNION SELECT value FROM w ORDER BY value
(SELECT a FROM t ORDER BY a LIMIT 1) UNION ALL (SELECT a FROM t ORDER BY a DESC LIMIT 1)
VALUES (1, NULL), (2.5, 'a') ORDER BY 1 DESC
SELECT * FROM (VALUES (1), ((SELECT max(a) FROM t))) v(x)

-- Subqueries and CTEs
SELECT ((SELECT 1) + 2), ((SELECT 1) UNION (SELECT 1)), EXISTS (FROM u WHERE a > 4)
SELECT a IN (SELECT a FROM u), a NOT IN (SELECT a FROM w), a > ALL (SELECT value FROM w) FROM t
SELECT a FROM t WHERE (a, 5) IN (SELECT a, c FROM u)
SELECT a = ANY (l), a < ALL ([3, 4]) FROM t
SELECT ARRAY(SELECT c FROM u WHERE u.a = t.a ORDER BY c DESC) AS x FROM t
WITH x(k) AS (SELECT a, c FROM u), y AS MATERIALIZED (FROM x WHERE k = 1) FROM x JOIN y USING (k)
WITH u AS (SELECT a + 1 AS a FROM u) SELECT * FROM (WITH u AS (SELECT a * 2 FROM u) FROM u)
WITH unread AS (SELECT nothing FROM nowhere) SELECT 1
SELECT (WITH x AS (SELECT t.a + 1 AS k) SELECT k FROM x) AS y FROM t
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4) FROM n
WITH RECURSIVE n AS (SELECT 0 AS i UNION SELECT (i + 1) % 3 FROM n) FROM n
WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT 2.5) FROM n

-- Table functions and UNNEST
FROM range(3), generate_series(5, 1, -2) g(i)
FROM range(2, 2 * 4, 3) WITH ORDINALITY
FROM generate_series(NULL::INT)
SELECT a, i FROM t, range(a) r(i)
SELECT a, x FROM t, unnest(l) e(x)
FROM unnest(['a', 'b']) WITH ORDINALITY
SELECT a, unnest(l), unnest([7, 8, 9]) + 1 AS z FROM t
SELECT unnest(st) FROM t
SELECT unnest([[1, 2], [3]], recursive := true) AS x, unnest([{'k': 1}], recursive := true)
SELECT unnest(list(a)) AS x FROM t

-- Pivots and samples
PIVOT (SELECT a, b, s FROM t) ON s USING sum(a)
PIVOT t ON s, b USING sum(a) AS total, count(*) GROUP BY d
PIVOT u USING sum(c)
WITH x AS (FROM u) PIVOT x ON a IN (SELECT 3) USING max(c)
PIVOT u ON a IN (1, 3 AS three)
FROM u PIVOT (sum(c) FOR a IN (1, 5))
UNPIVOT u ON a, c
UNPIVOT (SELECT s, a, b FROM t) ON COLUMNS(* EXCLUDE s) INTO NAME k VALUE v
FROM u UNPIVOT INCLUDE NULLS (v FOR k IN (a AS first, c))
SELECT count(*) FROM range(100) USING SAMPLE 7
SELECT count(*) FROM range(100) TABLESAMPLE bernoulli(100 PERCENT)

-- A row with a NULL member is unknown to IN as a whole.
SELECT a, (a, b) NOT IN (SELECT a, c FROM u) AS x, (a, b) IN (SELECT 1, 10) AS y FROM t
SELECT a FROM t WHERE (a, b) NOT IN (SELECT a, c FROM u WHERE a IS NOT NULL)
SELECT a, (a, b) IN (SELECT 1, 10 WHERE false) AS x FROM t

-- Under GROUP BY ALL, an alias in HAVING hides even a key.
SELECT a + 1 AS c, c AS d FROM u GROUP BY ALL HAVING c > 5

-- Other forms
FROM repeat('a', 3)
FROM json_each('{"a": 1, "b": [2]}')
SELECT regexp_split_to_table('a b', ' ')
SELECT s.upper().lower(), ('a').upper(), a::DOUBLE, a::UTINYINT, s::VARCHAR(3) FROM t
SELECT -2147483648
