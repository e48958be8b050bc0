//! The catalogs of what plimsoll lacks. Clients join to them, so they exist, and are empty.

use plimsoll_base::Oid;
use plimsoll_types::Type;

use crate::virtual_table::VirtualTable;

macro_rules! empty {
    ($($constant:ident = $name:literal($oid:literal) { $($column:ident: $ty:ident),* })*) => {$(
        pub(super) const $constant: VirtualTable = VirtualTable {
            oid: Oid($oid),
            name: $name,
            is_view: false,
            columns: &[$((stringify!($column), Type::$ty)),*],
            rows: |_, _| Ok(()),
        };
    )*};
}

empty! {
    PG_AUTH_MEMBERS = "pg_auth_members"(1261) {
        oid: OID, roleid: OID, member: OID, grantor: OID, admin_option: BOOL, inherit_option: BOOL,
        set_option: BOOL
    }

    PG_EXTENSION = "pg_extension"(3079) {
        oid: OID, extname: NAME, extowner: OID, extnamespace: OID, extrelocatable: BOOL,
        extversion: TEXT, extconfig: OID_ARRAY, extcondition: TEXT_ARRAY
    }
    PG_FOREIGN_TABLE = "pg_foreign_table"(3118) {
        ftrelid: OID, ftserver: OID, ftoptions: TEXT_ARRAY
    }
    PG_INHERITS = "pg_inherits"(2611) {
        inhrelid: OID, inhparent: OID, inhseqno: INT4, inhdetachpending: BOOL
    }
    PG_PARTITIONED_TABLE = "pg_partitioned_table"(3350) {
        partrelid: OID, partstrat: CHAR, partnatts: INT2, partdefid: OID, partattrs: INT2VECTOR,
        partclass: OIDVECTOR, partcollation: OIDVECTOR, partexprs: PG_NODE_TREE
    }
    PG_POLICY = "pg_policy"(3256) {
        oid: OID, polname: NAME, polrelid: OID, polcmd: CHAR, polpermissive: BOOL,
        polroles: OID_ARRAY, polqual: PG_NODE_TREE, polwithcheck: PG_NODE_TREE
    }
    PG_PUBLICATION = "pg_publication"(6104) {
        oid: OID, pubname: NAME, pubowner: OID, puballtables: BOOL, pubinsert: BOOL,
        pubupdate: BOOL, pubdelete: BOOL, pubtruncate: BOOL, pubviaroot: BOOL, pubgencols: CHAR
    }
    PG_PUBLICATION_NAMESPACE = "pg_publication_namespace"(6237) {
        oid: OID, pnpubid: OID, pnnspid: OID
    }
    PG_PUBLICATION_REL = "pg_publication_rel"(6106) {
        oid: OID, prpubid: OID, prrelid: OID, prqual: PG_NODE_TREE, prattrs: INT2VECTOR
    }
    PG_RANGE = "pg_range"(3541) {
        rngtypid: OID, rngsubtype: OID, rngmultitypid: OID, rngcollation: OID, rngsubopc: OID,
        rngcanonical: REGPROC, rngsubdiff: REGPROC
    }
    PG_STATISTIC_EXT = "pg_statistic_ext"(3381) {
        oid: OID, stxrelid: OID, stxname: NAME, stxnamespace: OID, stxowner: OID,
        stxkeys: INT2VECTOR, stxstattarget: INT2, stxkind: CHAR_ARRAY, stxexprs: PG_NODE_TREE
    }
    PG_TRIGGER = "pg_trigger"(2620) {
        oid: OID, tgrelid: OID, tgparentid: OID, tgname: NAME, tgfoid: OID, tgtype: INT2,
        tgenabled: CHAR, tgisinternal: BOOL, tgconstrrelid: OID, tgconstrindid: OID,
        tgconstraint: OID, tgdeferrable: BOOL, tginitdeferred: BOOL, tgnargs: INT2,
        tgattr: INT2VECTOR, tgargs: BYTEA, tgqual: PG_NODE_TREE, tgoldtable: NAME, tgnewtable: NAME
    }
}
