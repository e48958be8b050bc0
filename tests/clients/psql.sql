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

-- What psql reads from the catalogs.
CREATE TYPE rig AS ENUM ('sloop', 'barque');
CREATE SCHEMA office;
CREATE TABLE office.ships (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name varchar(30) NOT NULL UNIQUE,
    rig rig DEFAULT 'sloop',
    cargo int REFERENCES cargo ON DELETE SET NULL DEFERRABLE,
    tonnes numeric(8,2),
    kilos numeric GENERATED ALWAYS AS (tonnes * 1000) STORED
) WITH (fillfactor = 80);
CREATE INDEX by_name ON office.ships (lower(name) DESC) INCLUDE (rig) WHERE tonnes > 10;
CREATE VIEW laden AS SELECT s.name, c.port FROM office.ships s JOIN cargo c ON c.id = s.cargo;
COMMENT ON COLUMN office.ships.name IS 'As painted';
CREATE DATABASE ledgers TEMPLATE template0 LC_COLLATE 'C.UTF-8' LC_CTYPE 'C.UTF-8';
\l ledgers
\dn office
\d
\dt office.*
\di *.by_name
\dv
\ds office.*
\d cargo
\d+ office.ships
\d office.by_name
\d office.ships_id_seq
\d laden
\dT+
\df
CREATE EXTENSION pgcrypto;
\dx pgcrypto
\dp cargo
\du
\dconfig lock_timeout
SELECT name, tonnes FROM office.ships \gdesc
DROP SCHEMA office CASCADE;

SELECT format('UPDATE cargo SET tonnes = %s WHERE id = %s', id * 10, id) FROM cargo ORDER BY id \gexec
\pset tuples_only
SELECT sum(tonnes) FROM cargo \watch interval=0.01 count=2
\pset tuples_only
\set FETCH_COUNT 2
SELECT id, tonnes FROM cargo ORDER BY id;
\set ON_ERROR_ROLLBACK on
BEGIN;
DELETE FROM cargo WHERE id > 2;
UPDATE cargo SET id = 1;
COMMIT;
\copy (SELECT * FROM cargo ORDER BY id) TO pstdout CSV HEADER

SET application_name = 'harbour';
SHOW application_name;
\echo :ENCODING :ROW_COUNT :LAST_ERROR_SQLSTATE
DROP TABLE cargo;
