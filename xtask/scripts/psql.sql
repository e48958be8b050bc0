-- psql must print the same for plimsoll as for PostgreSQL 18.
DROP TABLE IF EXISTS cargo;
CREATE TABLE cargo (id int PRIMARY KEY, port text NOT NULL, tonnes bigint CHECK (tonnes > 0));
COPY cargo FROM STDIN;
1	Århus	120
2	Leith	\N
3	Cádiz	75
\.
\copy cargo FROM STDIN WITH (FORMAT csv)
4,"Hull, East",9
\.
SELECT * FROM cargo ORDER BY id;
COPY (SELECT port, tonnes FROM cargo ORDER BY id) TO STDOUT;

-- pgbench's statements.
BEGIN;
UPDATE cargo SET tonnes = tonnes + -5 WHERE id = 1;
SELECT tonnes FROM cargo WHERE id = 1;
INSERT INTO cargo (id, port, tonnes) VALUES (5, 'Brest', 1);
END;

-- Errors, with their positions and fields.
SELECT 'Århus', weight FROM cargo;
SELEC 1;
INSERT INTO cargo VALUES (1, 'Cork', 3);
INSERT INTO cargo VALUES (6, 'Cork', 0);
COPY cargo FROM STDIN;
7	Cork	3
8	Cork	heavy
\.
BEGIN;
SELECT 1 / 0;
SELECT 1;
COMMIT;

-- Several statements in one message are one transaction.
DELETE FROM cargo WHERE id = 5 \; SELECT 1 / 0;
SELECT count(*), sum(tonnes) FROM cargo;

-- The extended protocol.
SELECT port FROM cargo WHERE id = $1 \bind 3 \g
SELECT port FROM cargo WHERE id = $1 \parse by_id
\bind_named by_id 2 \g
\close_prepared by_id
\startpipeline
INSERT INTO cargo VALUES ($1, $2, 1) \bind 9 Oban \sendpipeline
SELECT count(*) FROM cargo \bind \sendpipeline
\endpipeline

SET application_name = 'harbour';
SHOW application_name;
\echo :ENCODING :ROW_COUNT :LAST_ERROR_SQLSTATE
DROP TABLE cargo;
