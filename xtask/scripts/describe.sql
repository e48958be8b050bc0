-- psql's descriptions of the schema in dump.sql must be the same for plimsoll as for PostgreSQL 18.
SET search_path = fleet, public;
\d
\dt *.freight
\di
\dv
\dm
\ds
\dn+
\du
\df initcap
\dT
\dT+ rigging
\dp
\d+ every_type
\d+ port
\d+ ship
\d+ freight
\d scratch
\d "Odd Schema".*
\d cargo_name
\d+ ticket
\d brigs
\d totals
\dd
\dD
\do
\dO
\dy
\dE
\dP
\dX
\dRp
\dRs
\drds
\drg
\ddp
\det
\des
\dl
