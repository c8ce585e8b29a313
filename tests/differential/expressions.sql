-- One expression a line, over table `t` of tables.py. Each runs with `types` set, and again on
-- untyped text unless it starts with "typed: ". After " => " stands DuckDB's spelling, where
-- docs/expressions.md lists a difference.

-- Arithmetic
i + n
i - n * 3
-d
d + e
d - i
d * e => d::DECIMAL(38,4) * e
d * (1 - e) * (1 + e) => d::DECIMAL(38,4) * (1 - e) * (1 + e)
d / nullif(e, 0)
i / 7
i % n
i // n
d % 0.7
f * 2 + d
f / 3
i::BIGINT * 9223372036854775
abs(d)
abs(f)
sign(e)
mod(i, 7)
round(d)
round(e, 2)
round(d, -1)
round(i, -3)
typed: round(f, 2)
trunc(e, 1)
floor(d)
ceil(e)
floor(f)
sqrt(d) => if(d < 0, error('no root'), sqrt(d))
exp(e)
log2(d) => if(d <= 0, error('no logarithm'), log2(d))
ln(d) => if(d <= 0, error('no logarithm'), ln(d))
log10(i) => if(i <= 0, error('no logarithm'), log10(i))
pow(abs(d) + 1, e)
log(2, abs(d) + 1)
cbrt(d)
sin(e) + cos(e) + tan(radians(n)) + degrees(atan(d)) + pi()
asin(e / 5) + acos(e / 6) + atan2(d, e)
isnan(f)

-- Comparison and logic
d > 100
e = 1.5
e <> n + 0
d <= e
typed: f < d
typed: s < w
s = w
s <> 'ab'
s::TEXT >= 'b'
b AND n > 0
b OR n > 0
NOT b
NOT (d > 0 AND e > 0 OR n = 1)
n <> 0 AND i % n = 0 => CASE WHEN n = 0 THEN false ELSE n <> 0 AND i % n = 0 END
d IS NULL
s IS NOT NULL
b IS TRUE
b IS NOT FALSE
n IS DISTINCT FROM e + 0
w IS NOT DISTINCT FROM s
n IN (1, 2, -3)
e NOT IN (0.5, 1, NULL)
n IN (e, 2)
w IN ('a', 'é')
w NOT IN ('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'ab', ',')
e BETWEEN -1 AND 2.5
e + 0 NOT BETWEEN n AND 3
day BETWEEN DATE '2024-02-29' AND DATE '2025-12-31'
ts >= TIMESTAMP '2025-01-01 12:00:00'
day < ts
day >= '2025-01-01'
d BETWEEN e AND i
(n + 0, w) IN ((1, 'a'), (2, 'B')) => n = 1 AND w = 'a' OR n = 2 AND w = 'B'
(n, b) <> (1, TRUE) => n <> 1 OR NOT b
day > day - 1
i - 3 <= n
ts - day > INTERVAL 400 DAY => ts - day::TIMESTAMP > INTERVAL 400 DAY
ts - day BETWEEN INTERVAL '-1 month' AND INTERVAL '1 year' => ts - day::TIMESTAMP BETWEEN INTERVAL '-1 month' AND INTERVAL '1 year'

-- Choices
CASE WHEN n > 3 THEN 'many' WHEN n > 0 THEN s END
CASE n WHEN 1 THEN d WHEN 2 THEN e ELSE 0 END
CASE WHEN n <> 0 THEN i % n ELSE -1 END
if(n = 1, day, DATE '2000-01-01')
coalesce(d, e, 0)
try(CAST(w AS DATE))
coalesce(s, w, '')
ifnull(n, 0)
nullif(n, 1)
nullif(w, 'a')
greatest(d, e, 1)
least(n + 0, e)
typed: greatest(s, w)
least(day, ts)

-- Casts
CAST(d + 0 AS INTEGER)
CAST(f::DOUBLE AS BIGINT)
CAST(d AS DECIMAL(6,1))
CAST(d AS DECIMAL(4,2))
TRY_CAST(d AS DECIMAL(4,2))
CAST(d AS DOUBLE)
CAST(i AS TEXT)
CAST(ts::TIMESTAMP AS VARCHAR)
CAST(day AS TEXT)
CAST(b AS TEXT)
typed: CAST(b AS INTEGER)
typed: CAST(n AS BOOLEAN)
CAST(ts AS DATE)
CAST(day AS TIMESTAMP)
TRY_CAST(w AS INTEGER)
CAST(substr(g, 2) AS INTEGER)

-- Text
s || w
s || '-' || i
concat(s, n, w)
concat_ws(', ', s, n, w)
concat_ws(w, s, NULL, s)
lower(s)
upper(s)
nfc_normalize(s || 'é')
length(s)
trim(s)
ltrim(s)
rtrim(s, 'ab')
trim(s, w)
trim(LEADING 'a' FROM s)
lpad(s, n, 'é-') => lpad(s, n::INT, 'é-')
rpad(s, 7, w)
substr(s, n)
substr(s, n, 3)
substr(s, 3, n)
substr(s, -3, n)
substring(s FROM 2 FOR 2)
left(s, n)
right(s, n)
replace(s, w, '<>')
replace(s, '', 'x')
split_part(s, ',', n)
split_part(s, w, 2)
split_part(s, '', n)
starts_with(s, w)
ends_with(s, w)
contains(s, w)
strpos(s, w)
position(w IN s)
sha256(s)
md5(s)
strlen(s) + ascii(s)
chr(abs(i) % 5000 + 32) => chr((abs(i) % 5000 + 32)::INT)
reverse(s)
repeat(s, n)
translate(s, 'abé', 'é1')
strip_accents(s)
substring(s FOR 2)
s ~ '[ab]1'
s !~ '^a'
s SIMILAR TO '[ab].*|12'
regexp_full_match(w, 'b', 'i')
json_extract_string('{"a": [' || n || ', {"b c": "' || g || '"}]}', '$.a[1]."b c"')
('{"a": "' || g || '"}') ->> 'a'
s LIKE 'a%'
s LIKE '%b'
s LIKE '%a_%b%'
s LIKE '___'
s NOT LIKE '%_小%_'
s LIKE w
s LIKE '%!%%' ESCAPE '!'
s ILIKE '%éb%'
regexp_matches(s, '^[ab]+.?$')
regexp_matches(s, 'B.', 'i')
regexp_matches(s, '.', 'l')
regexp_extract(s, '[0-9]+')
regexp_extract(s, '(a+)(b)?', 2)
regexp_replace(s, '[ab]', '-')
regexp_replace(s, '(a)(b?)', '\2$\1\\', 'g')

-- Time
typed: day + n => day + n::INT
day::DATE - 45
day - DATE '2025-01-01'
day + INTERVAL 1 MONTH
day - INTERVAL '90' DAY
day + INTERVAL 36 HOUR
ts + INTERVAL '1 year 2 months 3 days 4.5 seconds'
ts - INTERVAL (n) MONTH
ts + n * INTERVAL 90 MINUTE
date_trunc('year', ts)
date_trunc('quarter', day)
date_trunc('month', ts)
date_trunc('week', ts)
date_trunc('day', ts)
date_trunc('hour', ts)
date_trunc('minute', ts)
date_trunc('second', ts)
date_trunc('millisecond', ts)
time_bucket(INTERVAL 5 MINUTE, ts)
time_bucket(INTERVAL '7 hours', ts)
time_bucket(INTERVAL 2 WEEK, day)
time_bucket(INTERVAL 5 MONTH, ts)
time_bucket(INTERVAL 1 DAY, ts, TIMESTAMP '2020-01-01 06:00:00')
extract(year FROM ts)
extract(quarter FROM day)
extract(month FROM ts)
extract(week FROM day)
extract(day FROM ts)
extract(dow FROM day)
extract(isodow FROM ts)
extract(doy FROM day)
extract(isoyear FROM day)
extract(hour FROM ts)
extract(minute FROM ts)
extract(second FROM ts)
extract(millisecond FROM ts)
extract(epoch FROM ts)
date_part('microsecond', ts)
monthname(day) || dayname(ts)
last_day(day)
make_date(year(day), month(ts), day(day))
year(day) * 100 + month(day) + day(day) + quarter(ts) + week(ts)
hour(ts) + minute(ts) + second(ts) + dayofweek(ts) + dayofyear(ts) + epoch(day)
date_diff('year', day, ts)
date_diff('quarter', day, ts)
date_diff('month', day, ts)
date_diff('week', day, ts)
date_diff('day', ts, day)
date_diff('hour', day, ts)
date_diff('minute', day, ts)
date_diff('second', ts, day)
date_diff('millisecond', day, ts)
strftime(ts, '%Y-%m-%dT%H:%M:%S.%f')
strftime(ts, '%a %A %b %B %-d %-m %y %j %I %p %g %%')
strftime(day, '%G-%V %u %w %U %W %c %x %X')
strptime(strftime(ts, '%d/%m/%Y %I:%M %p'), '%d/%m/%Y %I:%M %p')
strptime(strftime(ts, '%b %Y'), '%b %Y')
strptime('2026-02-' || (n + 25), '%Y-%m-%d')
try_strptime('2026-02-' || (n + 25), '%Y-%m-%d')
epoch_ms(i * 1000003)
epoch_ms(ts::TIMESTAMP)
to_timestamp(d) => to_timestamp(d)::TIMESTAMP
ts AT TIME ZONE 'America/New_York' => ts::TIMESTAMPTZ AT TIME ZONE 'America/New_York'
timezone('Asia/Kolkata', ts) => timezone('Asia/Kolkata', ts::TIMESTAMPTZ)
day - if(n > 0, day, '2025-01-01') => day - if(n > 0, day, DATE '2025-01-01')
date(ts)
date_add(day, INTERVAL 2 MONTH)
date_sub('month', day, ts)
date_sub('year', ts, day)
date_sub('hour', day, ts)
yearweek(day) + isodow(day) + isoyear(ts) + decade(ts) + weekday(ts) + weekofyear(day) + dayofmonth(ts)
epoch(ts - day) => epoch(ts - day::TIMESTAMP)
extract(day FROM ts - day) * 100 + date_part('hour', ts - day)
day + 30 > DATE '2025-01-01'
year(day - 7)
day - if(n > 0, day, NULL)
