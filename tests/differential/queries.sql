-- One query a line, over the tables of queries.py. An outermost ORDER BY must leave no ties.

-- The select list
SELECT 1 + 1, 'it''s', 'a''''b', NULL, TRUE, -3, DATE '2026-01-31'
FROM emp
WITH t AS (FROM emp WHERE id < 3) FROM t UNION ALL BY NAME FROM dept WHERE city = 'Oslo'
SELECT substring((name) FROM 2), extract(year FROM hired) FROM emp WHERE (dept) IS DISTINCT FROM 10
FROM emp SELECT name n, pay * 2 twice, twice + 1 WHERE id > 2
SELECT * EXCLUDE (hired, boss) REPLACE (upper(name) AS name) FROM emp
SELECT e.* EXCLUDE (pay), d.* FROM emp e JOIN dept d ON e.dept = d.dept
SELECT * RENAME (name AS who) FROM emp
SELECT id, id, name AS id FROM emp
SELECT 'n' || id + 1, 2 ^ 3 * 2, id - (dept - 1), -id * -2, NOT id > 3 AND dept IS NULL FROM (SELECT id::INT id, dept FROM emp)
SELECT id, pay * 2 AS twice FROM emp WHERE twice > 100
SELECT CASE dept WHEN 10 THEN 'a' WHEN 20 THEN 'b' END, CAST(nullif(pay, 120.5) AS INTEGER), substring(name FROM 2), position('o' IN name), trim(name) FROM emp
SELECT id FROM emp WHERE name LIKE 'F%' OR name NOT ILIKE '%o' AND id NOT BETWEEN 2 AND 4 OR (id, dept) IN ((2, 10), (3, 30))
SELECT id, hired + INTERVAL 1 MONTH, extract(year FROM hired), hired < '2021-01-01' FROM emp
SELECT id FROM emp WHERE dept IS DISTINCT FROM 10 AND boss IS NOT NULL
SELECT id FROM emp WHERE 1 = 0
SELECT CASE WHEN z <> 0 THEN 1 / z END FROM (SELECT 0 AS z FROM emp)
SELECT count(*) FROM (SELECT 0 AS z FROM emp) WHERE CASE WHEN z <> 0 THEN 1 / z END IS NULL
SELECT * FROM emp AS e(a, b) WHERE a < 3

-- Order, limits and DISTINCT
SELECT name FROM emp ORDER BY pay DESC, id
SELECT name FROM emp ORDER BY pay DESC NULLS FIRST, id LIMIT 3
SELECT name, pay FROM emp ORDER BY 2, 1 LIMIT 3 OFFSET 2
SELECT id FROM emp ORDER BY id OFFSET 6
SELECT id FROM emp ORDER BY id LIMIT 0
SELECT id FROM emp ORDER BY id DESC FETCH FIRST 2 ROWS ONLY
SELECT dept, name FROM emp ORDER BY ALL
SELECT -id AS id FROM emp ORDER BY id
SELECT -id AS id FROM emp ORDER BY emp.id
SELECT name FROM (SELECT * FROM emp ORDER BY pay DESC, id) LIMIT 2
WITH best AS (SELECT * FROM emp ORDER BY pay DESC, id) SELECT name FROM best WHERE id > 1 LIMIT 2
SELECT * FROM (SELECT * FROM emp ORDER BY id LIMIT 4) WHERE dept = 20
SELECT DISTINCT name FROM emp
SELECT DISTINCT dept, boss > 1 FROM emp ORDER BY 1, 2
SELECT DISTINCT ON (dept) dept, name FROM emp ORDER BY dept, pay DESC
SELECT DISTINCT ON (page) page, id FROM visit ORDER BY page, seen DESC LIMIT 2

-- Groups
SELECT count(*), count(pay), sum(pay), min(hired), max(name), avg(pay) FROM emp
SELECT count(*), sum(pay) FROM emp WHERE id > 100
SELECT count(*) FROM emp HAVING count(*) > 100
SELECT 1 FROM emp HAVING count(*) > 1
SELECT dept, count(*) FROM emp GROUP BY ALL
SELECT name, 1 AS one, count(*) FROM emp GROUP BY ALL
SELECT year(hired) y, sum(pay) FROM emp GROUP BY y
SELECT year(hired) + 1, sum(pay) FROM emp GROUP BY year(hired) ORDER BY year(hired)
SELECT 'all', dept, count(*) FROM emp GROUP BY 1, 2
SELECT dept, sum(pay) AS pay FROM emp GROUP BY dept HAVING pay > 90 ORDER BY pay
SELECT dept FROM emp GROUP BY dept HAVING count(*) > 1 AND dept > 10
SELECT dept FROM emp GROUP BY dept ORDER BY sum(pay) DESC, dept
SELECT dept, count(DISTINCT pay), sum(DISTINCT pay), count(*) FILTER (WHERE pay > 50), median(pay), string_agg(name, '-' ORDER BY id) FROM emp GROUP BY dept
SELECT string_agg(name, ',') FROM (SELECT * FROM emp ORDER BY id DESC)
SELECT max(n) FROM (SELECT dept, count(*) n FROM emp GROUP BY dept)
SELECT dept, boss, count(*), grouping(dept), grouping(dept, boss) FROM emp GROUP BY ROLLUP (dept, boss)
SELECT dept, boss, sum(pay) FROM emp GROUP BY CUBE (dept, boss) HAVING dept IS NULL
SELECT dept, year(hired), name, count(*) FROM emp GROUP BY dept, GROUPING SETS ((year(hired)), (name), ())
SELECT dept, count(*) FROM emp WHERE id > 100 GROUP BY ROLLUP (dept)
SELECT coalesce(city, 'all'), count(city) FROM dept GROUP BY ROLLUP (city)

-- Joins
SELECT * FROM emp JOIN dept USING (dept)
SELECT * FROM emp NATURAL LEFT JOIN dept
SELECT * FROM emp RIGHT JOIN dept USING (dept)
SELECT *, emp.dept, dept.dept FROM emp FULL JOIN dept USING (dept)
SELECT id, visit.page, cost FROM emp FULL JOIN visit USING (id) FULL JOIN price USING (id)
SELECT e.id, d.title FROM emp e LEFT JOIN dept d ON e.dept = d.dept AND d.city = 'Oslo' AND e.id > 1
SELECT e.id, d.title FROM emp e LEFT JOIN dept d ON e.dept = d.dept WHERE d.city = 'Oslo'
SELECT e.id FROM emp e LEFT JOIN dept d ON e.dept = d.dept WHERE d.city IS NULL OR d.city = 'Rome'
SELECT e.id, d.title FROM emp e FULL JOIN dept d ON e.dept = d.dept AND d.city = 'Oslo' WHERE d.title <> 'Legal'
SELECT e.id, d.title FROM emp e FULL JOIN dept d ON e.dept > d.dept + 10
SELECT e.id, d.one FROM emp e LEFT JOIN (SELECT dept, 1 AS one FROM dept) d USING (dept)
SELECT e.id FROM emp e LEFT JOIN (SELECT dept, coalesce(city, '?') c FROM dept) d USING (dept) WHERE c IS NULL
SELECT a.id, b.id FROM emp a, emp b WHERE a.pay < b.pay AND a.dept = b.dept
SELECT a.id, b.id FROM emp a JOIN emp b ON a.name = b.name
SELECT count(*) FROM emp, dept, visit
SELECT e.id, d.title FROM emp e JOIN dept d ON e.dept IS NOT DISTINCT FROM d.dept
SELECT a.title, b.title FROM dept a JOIN dept b ON coalesce(a.city, '') = coalesce(b.city, '')
SELECT e.id, title FROM emp e, dept d WHERE (e.dept = d.dept AND city = 'Oslo' AND pay > 100) OR (e.dept = d.dept AND title = 'Tech')
SELECT e.id, v.page, p.cost FROM emp e, visit v, price p WHERE e.id = v.id AND v.id = p.id AND e.boss = p.id - 1
SELECT e.id, v.page FROM emp e, visit v WHERE e.id = v.id AND e.id = v.n
SELECT * FROM emp SEMI JOIN visit USING (id)
SELECT * FROM emp e ANTI JOIN visit v ON e.id = v.id AND v.n > e.id
SELECT e.id, title, page FROM dept d LEFT JOIN (emp e JOIN visit v ON e.id = v.id) ON d.dept = e.dept
SELECT v.id, seen, cost FROM visit v ASOF JOIN price p ON v.id = p.id AND seen >= since
SELECT v.id, seen, cost FROM visit v ASOF LEFT JOIN price p ON v.id = p.id AND since < seen
SELECT v.id, seen, cost FROM visit v ASOF LEFT JOIN price p ON v.id = p.id AND seen <= since
SELECT * FROM visit ASOF JOIN (SELECT id, since AS seen, cost FROM price) USING (id, seen)
SELECT e.id, x.page FROM emp e, LATERAL (SELECT page FROM visit v WHERE v.id = e.id ORDER BY seen DESC LIMIT 1) x
SELECT e.id, x.n FROM emp e LEFT JOIN LATERAL (SELECT n + e.id AS n FROM visit v WHERE v.id = e.id) x ON TRUE
SELECT e.id, x.* FROM emp e, (SELECT count(*) c, e.id * 2 d FROM visit v WHERE v.id < e.id) x
SELECT e.id, d.title FROM emp e LEFT JOIN dept d ON e.dept = d.dept AND d.dept IN (SELECT dept FROM emp WHERE pay > 100)

-- Subqueries
SELECT id FROM emp WHERE pay > (SELECT avg(pay) FROM emp)
SELECT id, (SELECT title FROM dept d WHERE d.dept = e.dept) FROM emp e
SELECT id, (SELECT title FROM dept WHERE dept = 99), (SELECT e.id + 1) FROM emp e
SELECT id, (SELECT count(*) FROM visit v WHERE v.id = e.id) FROM emp e
SELECT id, (SELECT page FROM visit v WHERE v.id = e.id) FROM emp e WHERE id > 2
SELECT id FROM emp e WHERE (SELECT count(*) + 1 FROM visit v WHERE v.id = e.id) = 1
SELECT id, (SELECT count(*) FROM visit v WHERE v.id = e.id HAVING count(*) < 3) FROM emp e
SELECT id, (SELECT count(*) FROM emp o WHERE o.pay > e.pay) FROM emp e
SELECT id, (SELECT sum(o.pay + e.id) FROM emp o WHERE o.dept = e.dept OR e.dept IS NULL) FROM emp e
SELECT id, (SELECT count(*) FROM dept WHERE e.id > 4) FROM emp e
SELECT id FROM emp e WHERE pay = (SELECT max(pay) FROM emp WHERE dept = e.dept)
SELECT id, seen, (SELECT cost FROM price p WHERE p.id = v.id AND since <= seen ORDER BY since DESC LIMIT 1) FROM visit v
SELECT dept, (SELECT title FROM dept d WHERE d.dept = e.dept), count(*) FROM emp e GROUP BY dept
SELECT (SELECT title FROM dept d WHERE d.dept = e.dept) t, count(*) FROM emp e GROUP BY t
SELECT dept, sum((SELECT count(*) FROM visit v WHERE v.id = e.id)) FROM emp e GROUP BY dept
SELECT dept FROM emp GROUP BY dept HAVING sum(pay) > (SELECT avg(pay) FROM emp) OR count(*) IN (SELECT n FROM visit WHERE n > 1)
SELECT id FROM emp e ORDER BY (SELECT count(*) FROM visit v WHERE v.id = e.id) DESC, id
SELECT id FROM emp e WHERE EXISTS (SELECT * FROM visit v WHERE v.id = e.id)
SELECT id FROM emp e WHERE NOT EXISTS (SELECT 1 FROM emp o WHERE o.dept = e.dept AND o.pay > e.pay)
SELECT id FROM emp e WHERE EXISTS (SELECT count(*) FROM visit v WHERE v.id = e.id)
SELECT id FROM emp e WHERE EXISTS (SELECT page FROM visit v WHERE v.id = e.id GROUP BY page HAVING count(*) > 1)
SELECT id, EXISTS (SELECT 1 FROM visit v WHERE v.id = e.id), NOT EXISTS (FROM dept WHERE dept > e.dept) FROM emp e
SELECT id FROM emp WHERE EXISTS (FROM dept WHERE city = 'Oslo') AND NOT EXISTS (FROM dept WHERE city = 'Bern')
SELECT id FROM emp WHERE dept IN (SELECT dept FROM dept)
SELECT id FROM emp WHERE dept NOT IN (SELECT dept FROM dept)
SELECT id FROM emp WHERE dept NOT IN (SELECT dept FROM dept WHERE dept IS NOT NULL)
SELECT id FROM emp WHERE dept NOT IN (SELECT dept FROM dept WHERE FALSE)
SELECT id, dept IN (SELECT dept FROM dept), id IN (SELECT n FROM visit v WHERE v.id = e.boss) FROM emp e
SELECT id FROM emp WHERE (id, boss) IN (SELECT n, id FROM visit)
SELECT id, pay > ALL (SELECT pay FROM emp WHERE dept = 10 AND id < 8), pay >= ANY (SELECT pay FROM emp WHERE dept = 20), dept <> ANY (SELECT dept FROM dept WHERE title = 'Sales'), dept = ALL (SELECT dept FROM dept WHERE FALSE) FROM emp
SELECT id FROM emp e WHERE pay >= ALL (SELECT pay FROM emp o WHERE o.dept = e.dept)
SELECT title FROM dept d WHERE EXISTS (SELECT 1 FROM emp e WHERE e.dept = d.dept AND EXISTS (SELECT 1 FROM visit v WHERE v.id = e.id AND v.n * 10 <= d.dept))
SELECT dept FROM dept d WHERE NOT EXISTS (SELECT 1 FROM emp e WHERE e.dept = d.dept AND NOT EXISTS (SELECT 1 FROM visit v WHERE v.id = e.id))
SELECT id, (SELECT count(*) FROM (SELECT n FROM visit WHERE id = e.id UNION SELECT cost FROM price WHERE id = e.id)) FROM emp e
SELECT id, (SELECT count(*) FROM (SELECT * FROM visit WHERE id = e.id) v FULL JOIN (SELECT * FROM price WHERE id = e.boss) p ON n < cost) FROM emp e
SELECT id, (SELECT max(r) FROM (SELECT rank() OVER (ORDER BY seen) r FROM visit WHERE id = e.id)) FROM emp e
SELECT id, (WITH own AS (SELECT * FROM visit WHERE id = e.id) SELECT sum(n) FROM own) FROM emp e

-- WITH, VALUES and sets
WITH t AS (SELECT dept, sum(pay) s FROM emp GROUP BY dept) SELECT a.dept, b.dept FROM t a JOIN t b ON a.s < b.s WHERE a.dept = 20
WITH emp(a) AS (SELECT id FROM emp WHERE id < 4), u AS (FROM emp), unused AS (FROM dept) SELECT * FROM u WHERE a IN (FROM emp)
VALUES (1, 'a'), (2.5, NULL)
SELECT id, word FROM emp JOIN (VALUES (10, 'ten'), (20, 'twenty')) v(dept, word) USING (dept)
SELECT id, v FROM emp e, (VALUES (e.dept), (e.boss)) t(v)
SELECT dept FROM emp UNION SELECT dept FROM dept
SELECT dept, name FROM emp UNION ALL SELECT NULL, title FROM dept UNION ALL SELECT 5, NULL
SELECT dept FROM emp UNION SELECT dept FROM dept UNION ALL SELECT 10 ORDER BY dept DESC LIMIT 5
SELECT * FROM (SELECT dept, 'e' k FROM emp UNION ALL SELECT dept, 'd' FROM dept) WHERE dept > 20 AND k = 'd'
SELECT id, name FROM emp UNION ALL BY NAME SELECT page, id FROM visit
(SELECT id FROM emp ORDER BY id LIMIT 2) UNION ALL (SELECT id FROM emp ORDER BY id DESC LIMIT 2)
SELECT dept FROM emp INTERSECT SELECT dept FROM dept
SELECT dept FROM emp EXCEPT SELECT dept FROM dept
SELECT id FROM emp EXCEPT SELECT n * 1.0 FROM visit
SELECT pay FROM emp UNION SELECT CAST(pay AS DOUBLE) FROM emp
SELECT boss FROM emp INTERSECT ALL SELECT id FROM visit
SELECT id FROM visit EXCEPT ALL SELECT id FROM price
SELECT id FROM emp EXCEPT SELECT id FROM visit INTERSECT SELECT id FROM price

-- Windows
SELECT id, row_number() OVER (ORDER BY pay DESC, id), rank() OVER (ORDER BY pay), dense_rank() OVER (PARTITION BY dept ORDER BY pay), ntile(3) OVER (ORDER BY id) FROM emp
SELECT id, lag(pay) OVER w, lead(pay, 2, 0) OVER w, sum(pay) OVER (w ROWS 1 PRECEDING), first_value(name) OVER w FROM emp WINDOW w AS (PARTITION BY dept ORDER BY id)
SELECT id, pay / sum(pay) OVER (), count(*) OVER (ORDER BY pay RANGE BETWEEN 30 PRECEDING AND 20 FOLLOWING), last_value(pay IGNORE NULLS) OVER (ORDER BY id) FROM emp
SELECT dept, sum(pay), rank() OVER (ORDER BY sum(pay) DESC), sum(count(*)) OVER (ORDER BY dept) FROM emp GROUP BY dept
SELECT id FROM emp QUALIFY row_number() OVER (PARTITION BY dept ORDER BY pay DESC, id) <= 2
SELECT id, rank() OVER (ORDER BY pay DESC) r FROM emp QUALIFY r < 4 AND id > 1 ORDER BY r, id
SELECT * FROM (SELECT id, dept, row_number() OVER (PARTITION BY dept ORDER BY id) r FROM emp) WHERE r = 2 AND dept = 10 AND id > 1
SELECT id, row_number() OVER () FROM (SELECT * FROM emp ORDER BY id DESC)
SELECT DISTINCT dept, count(*) OVER (PARTITION BY dept) FROM emp
SELECT id, session, count(*) FROM (SELECT *, sum(CASE WHEN seen - before <= INTERVAL 30 MINUTE THEN 0 ELSE 1 END) OVER (PARTITION BY id ORDER BY seen) AS session FROM (SELECT *, lag(seen) OVER (PARTITION BY id ORDER BY seen) AS before FROM visit)) GROUP BY ALL
SELECT id, sum(id) OVER (ROWS UNBOUNDED PRECEDING), first_value(id) OVER (), last_value(id) OVER (), ntile(2) OVER (), sum(id) OVER () FROM (SELECT * FROM emp ORDER BY id DESC)
SELECT string_agg(name, '-') FILTER (WHERE id > 2) FROM (SELECT * FROM emp ORDER BY id DESC)
